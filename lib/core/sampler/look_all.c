#include "core/sampler/look_all.h"

#include "core/aggregate/serialize.h"
#include "core/sampler/look.h"
#include "core/util/pages.h"

#include <stdlib.h>

/* Of the segment's size. */
#define ROOM_PART 16
/* For samples of the running threads, all together. */
#define PATIENCE_NS (50 * NS_PER_MS)
#define FRESH_SAMPLE_NS (30 * NS_PER_MS)

#define EACH_STACK(stack, all)                                              \
    for (struct thread_stack * (stack) = (void *)(all)->bytes;              \
         (size_t)((unsigned char *)(stack) - (all)->bytes) < (all)->length; \
         (stack) = (void *)((unsigned char *)(stack) + thread_stack_bytes(stack)))

struct round {
    struct sampler *sampler;
    struct all_stacks *all;
    uint64_t start_ns, patience_ns;
};

/* The line has milliseconds with a fraction. 0 if the kernel has no such file. */
static uint64_t last_ran_ns(pid_t pid, uint32_t tid)
{
    char text[256], *at;
    if (!proc_read_text(proc_path(pid, "task/%u/sched", tid).text, text, sizeof text) ||
        !(at = strstr(text, "-\nse.exec_start")) || !(at = strchr(at, ':')))
        return 0;
    uint64_t ms = strtoull(at + 1, &at, 10);
    return ms * NS_PER_MS + (*at ? strtoull(at + 1, NULL, 10) : 0);
}

static bool take_thread(uint32_t tid, void *context)
{
    struct round *round = context;
    struct all_stacks *all = round->all;
    if (all->length + sizeof(struct thread_stack) > all->capacity) {
        round->sampler->target.segment->header->info.unseen_threads++;
        return true;
    }
    uint64_t ran_ns = last_ran_ns(round->sampler->target.pid, tid),
             now_ns = clock_ns(CLOCK_MONOTONIC);
    struct thread_stack *stack = (void *)(all->bytes + all->length);
    char name[PROC_NAME_BYTES];
    /* Ours is the one that is running. */
    if (!round->sampler->target.pid && !proc_thread_state(0, tid, name))
        return true;
    enum thread_state state = look_at(round->sampler, tid, round->start_ns - FRESH_SAMPLE_NS,
                                      now_ns + round->patience_ns, stack);
    if (state == THREAD_RUNNING)
        round->patience_ns = excess_u64(round->patience_ns, clock_ns(CLOCK_MONOTONIC) - now_ns);
    stack->is.last_ran_ns = ran_ns;
    all->length += state == THREAD_GONE ? 0 : thread_stack_bytes(stack);
    return true;
}

/* The looks are not of one moment. But threads that have not run from before the first round until
 * after the second were all waiting during that, for the holders that it found. */
static void confirm_stuck(struct sampler *sampler, const struct all_stacks *all)
{
    EACH_STACK (stack, all) {
        if (stack->is.holder_tid && !(stack->is.flags & STACK_TIMED) && look_again(sampler, stack))
            stack->is.flags |= STACK_STUCK;
    }
    EACH_STACK (stack, all) {
        if (stack->is.flags & STACK_STUCK &&
            last_ran_ns(sampler->target.pid, (uint32_t)stack->is.tid) != stack->is.last_ran_ns)
            stack->is.flags -= STACK_STUCK;
    }
}

void look_all(struct sampler *sampler, struct all_stacks *all)
{
    size_t capacity = sampler->target.segment->geometry.bytes / ROOM_PART;
    void *bytes = look_prepare(sampler) ? pages_map(capacity) : NULL;
    *all = (struct all_stacks){bytes, 0, bytes ? capacity : 0};
    sampler->target.segment->header->info.unseen_threads = 0;
    proc_each_thread(sampler->target.pid, take_thread,
                     &(struct round){sampler, all, clock_ns(CLOCK_MONOTONIC), PATIENCE_NS});
    confirm_stuck(sampler, all);
}

int look_all_serialize(const struct all_stacks *all, struct segment *segment, item_consumer consume,
                       void *context)
{
    int error = 0;
    EACH_STACK (stack, all)
        error = error ? error : serialize_stack(segment, stack, consume, context);
    return error;
}

void look_all_free(struct all_stacks *all)
{
    if (all->bytes)
        munmap(all->bytes, all->capacity);
    *all = (struct all_stacks){0};
}
