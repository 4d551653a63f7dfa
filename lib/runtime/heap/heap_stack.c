#include "runtime/heap/heap_stack.h"

/* So many frames may lie between the capture and the outermost hook. */
#define MOST_OWN_FRAMES 12
/* Further threads merge by name. */
#define MOST_THREADS 512

static struct {
    uint64_t mapped_ns;
    uint32_t thread_count, tids[2 * MOST_THREADS];
} own;

/* Without CPU samples nobody hears of code that comes and goes. */
struct sampler *heap_stack_prepare(struct sampler *sampler)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!sampler->target.cache || !sampler_prepare(sampler))
        return NULL;
    if (!sampler->threads.hz) {
        sampler->space.map.is_stale |= now_ns > own.mapped_ns + NS_PER_S;
        own.mapped_ns = sampler->space.map.is_stale ? now_ns : own.mapped_ns;
        address_space_check(&sampler->space, now_ns);
    }
    sampler_catch_up(sampler);
    return sampler;
}

static void unwind_draft(struct sampler *sampler, const struct heap_draft *draft,
                         struct unwind_stack *frames)
{
    struct stack_copy copy = {draft->registers.of[REGISTER_SP], draft->stack_bytes, draft->stack, 0,
                              UINT64_MAX};
    struct address_moment moment = {&sampler->space, draft->ns};
    const struct unwinder unwinder = address_space_unwinder(&moment);
    unwind(&unwinder, &draft->registers, &copy, frames);
    if (!frames->is_whole && copy.bytes < DRAFT_STACK_BYTES &&
        sampler->space.map.read_from_ns < draft->ns) {
        sampler->space.map.is_stale = true;
        sampler_catch_up(sampler);
        unwind(&unwinder, &draft->registers, &copy, frames);
    }
}

/* One hook may have been reached through another, as malloc is through operator new. */
static void drop_own_frames(struct unwind_stack *frames)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < frames->count && i < MOST_OWN_FRAMES; i++) {
        if (frames->frames[i].address - heap_offered->code_from <
            heap_offered->code_to - heap_offered->code_from)
            count = i + 1;
    }
    count = count ? count : frames->count;
    frames->count -= count;
    memmove(frames->frames, frames->frames + count, frames->count * sizeof *frames->frames);
}

static uint32_t shown_tid(uint32_t tid)
{
    uint32_t at = tid % COUNT_OF(own.tids);
    while (own.tids[at] && own.tids[at] != tid)
        at = (at + 1) % COUNT_OF(own.tids);
    if (!own.tids[at] && own.thread_count < MOST_THREADS && ++own.thread_count)
        own.tids[at] = tid;
    return own.tids[at];
}

struct sample heap_stack_of(struct sampler *sampler, const struct heap_draft *draft,
                            struct heap_stack *stack)
{
    struct unwind_stack frames;
    uint32_t count = 0, name = target_name(&sampler->target, draft->label,
                                           strnlen(draft->label, sizeof draft->label - 1));
    stack->keys[count++] = sample_key(SAMPLE_NODE_THREAD, name, shown_tid(draft->tid));
    for (uint32_t i = 0; i < draft->scope_count; i++)
        stack->keys[count++] = sample_key(SAMPLE_NODE_SCOPE, draft->scopes[i], 0);
    unwind_draft(sampler, draft, &frames);
    drop_own_frames(&frames);
    frames.is_whole &= frames.count != 0;
    stack->frames.exact = stack->keys + count;
    stack_keys_of(&stack->frames, &frames);
    return (struct sample){.keys = stack->keys,
                           count,
                           count + stack->frames.exact_count,
                           stack->frames.coarse,
                           stack->frames.coarse_count};
}

void heap_stack_forget(void)
{
    if (own.thread_count)
        memset(&own, 0, sizeof own);
}
