#include "core/sampler/wait_sampler.h"

#include "core/aggregate/sample_tree.h"
#include "core/format/parse_value.h"
#include "core/format/sample_kind.h"
#include "core/sampler/look.h"
#include "core/sampler/wait_books.h"
#include "core/slowlog/causes.h"

/* Looks get this part of the budget, within these bounds. */
#define BUDGET_PART 2
#define LEAST_PPM 1000
#define MOST_PPM 100000
/* CPU time that may be saved up. The half of it is for waits inside scopes alone. */
#define MOST_CREDIT_NS (40 * NS_PER_MS)
/* Each urgency gets at least this part of what comes in, and short waits just the second. */
#define LEAST_PART 10
#define SHORT_PART 3
#define FIRST_COST_NS (100 * NS_PER_US)
#define LEAST_PERIOD_NS (10 * NS_PER_MS)
/* A child for one request may not live for that long, so from outside it gets every pass at first.
 */
#define NEW_FOR_NS (40 * NS_PER_MS)
#define LONG_WAIT_NS (2 * NS_PER_MS)
/* One pass waits no longer for samples of holders that are running. */
#define PATIENCE_NS (4 * NS_PER_MS)

enum urgency { URGENCY_NONE, URGENCY_SHORT, URGENCY_LONG, URGENCY_IN_SCOPE, URGENCIES };

struct pass {
    uint64_t now_ns;
    struct thread_stack holder; /* the last that was looked at */
};

static uint64_t runs_of(const struct sampled_thread *thread)
{
    return thread->buffer.is_perf ? load_relaxed(&thread->buffer.page->updates)
                                  : clock_ns(clock_of_thread(thread->tid));
}

/* A call may be slow through many short waits. So one that has long made no record is looked at
 * each time that this has lasted twice as long. */
static bool is_overdue(const struct sampled_thread *thread, uint64_t now_ns)
{
    if (!sample_context_has_slot(thread->slot, thread->tid))
        return false;
    uint64_t since_ns = net_clock_last_ns(thread->slot->clock);
    return excess_u64(now_ns, since_ns) >=
           max_u64(LONG_WAIT_NS, 2 * excess_u64(thread->wait.looked_ns, since_ns));
}

static bool is_in_scope(const struct sampler *sampler, const struct sampled_thread *thread)
{
    struct sample_context context;
    return sample_context_read(sampler->target.segment, thread->slot, thread->tid, &context) &&
           context.scope_count && !context.is_idle;
}

/* The thread is in the wait that it was last seen in, if there is one. */
static void prolong(struct sampler *sampler, struct sampled_thread *thread, uint64_t now_ns)
{
    const struct thread_wait *wait = &thread->wait;
    if (!wait->node)
        return;
    wait_books_prolong(&sampler->target, thread, sampler->waits.passed_ns, now_ns);
    if (wait->seen_ns && sample_context_has_slot(thread->slot, thread->tid))
        causes_extend_wait(thread->slot, wait->seen_ns, now_ns);
}

static enum urgency judge(struct sampler *sampler, struct sampled_thread *thread, uint64_t now_ns)
{
    struct thread_wait *wait = &thread->wait;
    uint64_t runs = runs_of(thread);
    bool has_moved = wait->still_ns && runs != wait->runs;
    /* Nothing else tells at once that a thread with a timer has ended. */
    if (has_moved && !runs && !thread->buffer.is_perf) {
        thread->has_ended = true;
        wait->ended_ns = now_ns - (now_ns - sampler->waits.passed_ns) / 2;
        return URGENCY_NONE;
    }
    if (has_moved)
        wait->node = wait->was_running = 0;
    prolong(sampler, thread, now_ns);
    wait_books_review(&sampler->threads, thread, now_ns);
    wait->has_moved |= has_moved;
    if (has_moved || wait->switched_ns == UINT64_MAX || wait->was_running)
        sampler->waits.moved_ns = now_ns;
    wait->still_ns = has_moved ? now_ns : wait->still_ns ? wait->still_ns : thread->attached_ns;
    wait->runs = runs;
    if (wait->node || wait->switched_ns == UINT64_MAX)
        return URGENCY_NONE;
    wait->still_ns =
        wait->switched_ns && has_moved ? min_u64(wait->switched_ns, now_ns) : wait->still_ns;
    bool is_long = !wait->was_running && wait->still_ns + LONG_WAIT_NS <= now_ns;
    if ((is_long || is_overdue(thread, now_ns)) && is_in_scope(sampler, thread))
        return URGENCY_IN_SCOPE;
    return is_long ? URGENCY_LONG : URGENCY_SHORT;
}

static uint64_t holder_key(struct sampler *sampler, uint32_t tid)
{
    struct sampled_thread *holder = sampled_threads_find(&sampler->threads, tid);
    struct sample_context context;
    if (!holder)
        return sample_key(SAMPLE_NODE_SCOPE, NAME_OTHER, 1);
    sample_context_read(sampler->target.segment, holder->slot, tid, &context);
    return sample_key(SAMPLE_NODE_SCOPE, sampler_thread_name(sampler, holder, &context),
                      holder->shown_tid + 1);
}

/* What a thread waits for outside every scope is mostly its next piece of work. */
static uint32_t kind_of(const struct sample_context *context, uint64_t wait)
{
    return wait != WAIT_MUTEX && wait != WAIT_RWLOCK &&
                   (context->is_idle || !context->has_own_scope)
               ? SAMPLE_KIND_IDLE
               : SAMPLE_KIND_WAIT;
}

static void look(struct sampler *sampler, struct sampled_thread *thread, struct estimate estimate,
                 struct pass *pass)
{
    uint64_t now_ns = pass->now_ns;
    struct segment *segment = sampler->target.segment;
    struct thread_wait *wait = &thread->wait;
    uint64_t keys[3 + MAX_DEPTH + MAX_STACK_KEYS], exact[MAX_STACK_KEYS];
    struct stack_keys frames;
    struct thread_stack stack;
    struct sample_context context;
    frames.exact = exact;
    wait->looked_ns = now_ns;
    wait->was_running = look_at_blocked(sampler, thread->tid, &stack, &frames) != THREAD_BLOCKED;
    if (wait->was_running || !sample_context_read(segment, thread->slot, thread->tid, &context))
        return;
    uint32_t count = sampler_context_keys(sampler, thread, &context, keys);
    if (sampler->on_stack)
        sampler->on_stack(sampler, &(struct seen_stack){keys, count, &frames});
    if (stack.is.holder_tid && stack.is.wait != WAIT_JOIN)
        keys[count++] = holder_key(sampler, (uint32_t)stack.is.holder_tid);
    memcpy(keys + count, exact, frames.exact_count * sizeof *exact);
    uint64_t value_ns = wait_books_value(&sampler->target, thread, estimate, now_ns);
    uint32_t node = sample_tree_add(
        segment, &(struct sample){kind_of(&context, stack.is.wait), 1, value_ns, keys, count,
                                  count + frames.exact_count, frames.coarse, frames.coarse_count});
    wait_books_note_look(thread, node, value_ns, wait->urgency == URGENCY_SHORT);
    if (wait->has_moved || wait->urgency == URGENCY_SHORT) {
        segment->header->info.drawn_ns += value_ns;
        segment->header->info.drawn_squares +=
            value_ns / DRAWN_UNIT_NS * (value_ns / DRAWN_UNIT_NS);
    }
    bool is_still = runs_of(thread) == wait->runs;
    wait->node = is_still ? node : 0;
    wait->seen_ns = context.scope_count && !context.is_idle ? now_ns : 0;
    stack.is.waited_ns = is_still ? now_ns - wait->still_ns : 0;
    if (!wait->seen_ns)
        return;
    bool has_holder = look_at_holder(sampler, &stack, now_ns + PATIENCE_NS, &pass->holder);
    causes_note_wait(segment, thread->slot, now_ns, &stack, has_holder ? &pass->holder : NULL);
}

/* Gives how many it has looked at. */
static uint32_t draw(struct sampler *sampler, enum urgency urgency, double chance,
                     struct pass *pass)
{
    uint64_t now_ns = pass->now_ns;
    struct wait_passes *waits = &sampler->waits;
    uint32_t looks = 0;
    for (struct sampled_thread *at = sampler->threads.all;
         at < sampler->threads.all + sampler->threads.count; at++) {
        if (!at->tid || at->wait.urgency != urgency)
            continue;
        waits->random = waits->random * UINT64_C(6364136223846793005) + 1442695040888963407;
        if ((double)(waits->random >> 11) >= chance * 0x1p53 ||
            (!looks++ && !look_prepare(sampler)))
            continue;
        /* A long wait that is sure to be seen stands for one pass. What looks have missed of a
         * thread that has run went in the waits that are seen only by luck. */
        bool is_sure = at->wait.has_moved && urgency != URGENCY_SHORT && chance >= 1;
        uint64_t ns = excess_u64(now_ns, max_u64(waits->passed_ns, at->attached_ns));
        look(sampler, at, (struct estimate){round_u64((double)ns / chance), is_sure}, pass);
    }
    return looks;
}

bool wait_sampler_is_still(const struct sampler *sampler)
{
    bool is_still = sampler->waits.moved_ns < sampler->waits.passed_ns;
    for (const struct sampled_thread *at = sampler->threads.all;
         is_still && at < sampler->threads.all + sampler->threads.count; at++)
        is_still = !at->tid || (runs_of(at) == at->wait.runs &&
                                load_relaxed(&at->buffer.page->head) == at->buffer.read);
    return is_still;
}

void wait_sampler_skip(struct sampler *sampler, uint64_t until_ns)
{
    struct wait_passes *waits = &sampler->waits;
    if (until_ns <= waits->passed_ns)
        return;
    for (struct sampled_thread *at = sampler->threads.all;
         at < sampler->threads.all + sampler->threads.count; at++) {
        if (at->tid)
            prolong(sampler, at, until_ns);
    }
    waits->passed_ns = until_ns;
}

void wait_sampler_pass(struct sampler *sampler, uint32_t budget_ppm)
{
    struct wait_passes *waits = &sampler->waits;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!sampler->threads.hz || now_ns < waits->due_ns)
        return;
    double share =
        (double)min_u64(max_u64(budget_ppm / BUDGET_PART, LEAST_PPM), MOST_PPM) / BUDGET_ALL_PPM;
    double earned_ns = share * (double)min_u64(now_ns - waits->passed_ns, NS_PER_S);
    uint32_t wanted[URGENCIES] = {0};
    struct pass pass = {now_ns};
    for (struct sampled_thread *at = sampler->threads.all;
         at < sampler->threads.all + sampler->threads.count; at++)
        wanted[at->wait.urgency = at->tid ? (uint8_t)judge(sampler, at, now_ns) : URGENCY_NONE]++;
    uint64_t judging_ns =
        min_u64(clock_ns(CLOCK_MONOTONIC) - now_ns, sampler->threads.count * NS_PER_US);
    waits->debt_ns = max_double(waits->debt_ns - earned_ns, 0) + (double)judging_ns;
    for (enum urgency urgency = URGENCY_IN_SCOPE; urgency > URGENCY_NONE; urgency--) {
        if (!wanted[urgency])
            continue;
        if (!sampler->target.segment->header->info.look_refusal)
            waits->moved_ns = now_ns;
        double cost_ns = waits->cost_ns > 0 ? waits->cost_ns : FIRST_COST_NS;
        double credit_ns = MOST_CREDIT_NS * (urgency - URGENCY_SHORT) / 2.0 - waits->debt_ns;
        double chance =
            min_double(max_double(credit_ns, earned_ns / (urgency == URGENCY_SHORT ? SHORT_PART
                                                                                   : LEAST_PART)) /
                           cost_ns / wanted[urgency],
                       1);
        uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        uint32_t looks = draw(sampler, urgency, chance, &pass);
        double spent_ns = looks ? (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) : 0;
        waits->debt_ns += spent_ns;
        waits->cost_ns = (16 * cost_ns + spent_ns) / (16 + looks);
    }
    waits->passed_ns = now_ns;
    bool is_new = sampler->target.pid && sampler->threads.count == 1 &&
                  now_ns < sampler->threads.all->attached_ns + NEW_FOR_NS;
    waits->due_ns =
        now_ns + max_u64(is_new ? 0 : LEAST_PERIOD_NS, round_u64(2 * (double)judging_ns / share));
}
