#include "runtime/sampling/hangs.h"

#include "core/sampler/look.h"
#include "core/slowlog/causes.h"
#include "runtime/sampling/own_sampler.h"

#define HANG_NS (500 * NS_PER_MS)
/* One review takes no longer. The other threads have their turn in the next. */
#define PATIENCE_NS (5 * NS_PER_MS)

/* A thread is looked at again each time that its hang has become twice as long. */
static bool is_due(const struct segment *segment, const struct slot *slot, uint64_t now_ns)
{
    uint64_t since_ns = net_clock_last_ns(slot->clock), hang_ns = excess_u64(now_ns, since_ns);
    struct sample_context context;
    return hang_ns >= max_u64(HANG_NS, 2 * excess_u64(slot->causes.hang_seen_ns, since_ns)) &&
           !slot->is_sampled && (slot_depth(slot) || load_relaxed(&slot->untimed.count)) &&
           sample_context_read(segment, slot, slot->tid, &context) && context.scope_count &&
           !context.is_idle;
}

void hangs_review(struct segment *segment, uint64_t now_ns)
{
    struct sampler *sampler = NULL;
    struct thread_stack holder = {0};
    uint64_t until_ns = 0;
    EACH_LIVE_SLOT (slot, segment) {
        struct thread_stack stack;
        struct sample_context context;
        if (!is_due(segment, slot, now_ns))
            continue;
        if (!sampler && !look_prepare(sampler = own_sampler_for_looks(segment, false)))
            return;
        until_ns = until_ns ? until_ns : clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
        if (clock_ns(CLOCK_MONOTONIC) > until_ns)
            return;
        slot->causes.hang_seen_ns = now_ns;
        look_at(sampler, slot->tid, now_ns, UINT64_MAX, &stack);
        bool has_holder = look_at_holder(sampler, &stack, UINT64_MAX, &holder);
        /* Only so that the last look at a hang counts as its longest wait. */
        stack.is.waited_ns = now_ns - net_clock_last_ns(slot->clock);
        if ((stack.count || stack.is.wait) &&
            sample_context_read(segment, slot, slot->tid, &context))
            causes_note_wait(segment, slot, now_ns, &stack, has_holder ? &holder : NULL);
    }
}
