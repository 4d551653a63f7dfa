#include "core/slowlog/causes.h"

#include "core/shm/cell_string.h"
#include "core/shm/slab.h"

#define RUNS_BYTES 1024
#define MOST_RUNS (RUNS_BYTES / sizeof(struct noted_run))
/* Of the slow calls' memory. Past it nothing more is noted, so that the calls themselves have room.
 */
#define NOTING_PERCENT 35
/* The looks at a hang come as it doubles, so the last has seen at least this part of it. */
#define HANG_PART 4

static uint32_t wait_count(const struct causes *causes)
{
    return (uint32_t)min_u64(causes->wait_count, COUNT_OF(causes->waits));
}

static uint64_t length_ns(const struct noted_wait *wait)
{
    return excess_u64(wait->to_ns, wait->from_ns);
}

static void drop_wait(struct segment *segment, struct causes *causes, uint32_t index)
{
    struct noted_wait dropped = causes->waits[index];
    uint32_t count = wait_count(causes) - 1;
    causes->wait_count = index;
    program_order();
    memmove(&causes->waits[index], &causes->waits[index + 1], (count - index) * sizeof dropped);
    program_order();
    causes->wait_count = count;
    cell_string_free(segment, dropped.stack);
    cell_string_free(segment, dropped.holder);
}

/* A call that is open and had an earlier wait inside it has the later ones too. */
void causes_note_wait(struct segment *segment, struct slot *slot, uint64_t now_ns,
                      const struct thread_stack *stack, const struct thread_stack *holder)
{
    struct causes *causes = &slot->causes;
    segment_note_progress(segment);
    for (uint32_t count;
         (count = wait_count(causes)) > 1 &&
         length_ns(&causes->waits[count - 1]) >= length_ns(&causes->waits[count - 2]);)
        drop_wait(segment, causes, count - 2);
    if (wait_count(causes) == COUNT_OF(causes->waits)) {
        bool is_outside =
            !slot_depth(slot) || causes->waits[0].to_ns < slot_frames(segment, slot)[1].start_ns;
        drop_wait(segment, causes, is_outside ? 0 : wait_count(causes) - 1);
    }
    uint32_t at =
        slab_slow_is_under(segment, NOTING_PERCENT) ? thread_stack_put(segment, stack) : 0;
    if (!at)
        return;
    causes->waits[causes->wait_count] = (struct noted_wait){
        now_ns - stack->is.waited_ns, now_ns, at, holder ? thread_stack_put(segment, holder) : 0};
    program_order();
    causes->wait_count++;
}

void causes_extend_wait(struct slot *slot, uint64_t noted_ns, uint64_t now_ns)
{
    uint32_t count = wait_count(&slot->causes);
    if (count && slot->causes.waits[count - 1].to_ns >= noted_ns)
        slot->causes.waits[count - 1].to_ns = now_ns;
}

/* When there is no room, the two neighbours that weigh least for their age become one. So a long
 * call is covered from its start, and a short one finely. */
void causes_note_run(struct segment *segment, struct slot *slot, struct noted_run run)
{
    struct causes *causes = &slot->causes;
    if (!causes->runs && !(causes->runs = slab_take_slow(segment, RUNS_BYTES, NOTING_PERCENT)))
        return;
    struct noted_run *runs = segment_at(segment, causes->runs);
    if (causes->run_count == MOST_RUNS) {
        uint32_t lightest = 0;
        double least = 0, since_ns = (double)run.cpu_ns;
        for (uint32_t i = MOST_RUNS - 1; i-- > 0;) {
            since_ns += (double)runs[i + 1].cpu_ns;
            double part = (double)(runs[i].cpu_ns + runs[i + 1].cpu_ns) / since_ns;
            if (least == 0 || part < least) {
                least = part;
                lightest = i;
            }
        }
        struct noted_run *pair = &runs[lightest];
        uint64_t both_ns = pair[0].cpu_ns + pair[1].cpu_ns;
        /* By lot, or a function could lose out in each of its pairs. */
        pair[0] = pair[(run.ns * UINT64_C(0x9e3779b97f4a7c15) >> 16) % max_u64(both_ns, 1) >=
                       pair[0].cpu_ns];
        pair[0].cpu_ns = both_ns;
        memmove(pair + 1, pair + 2, (--causes->run_count - lightest - 1) * sizeof *pair);
    }
    runs[causes->run_count] = run;
    program_order();
    causes->run_count++;
}

static uint32_t copy_stack(struct segment *segment, uint32_t at)
{
    struct thread_stack stack;
    if (at)
        thread_stack_get(segment, at, &stack);
    return at ? thread_stack_put(segment, &stack) : 0;
}

/* The latest sample of the group that has the most since then; and the time of all. */
static uint32_t hottest_run(const struct segment *segment, const struct causes *causes,
                            uint64_t start_ns, uint64_t *all_ns)
{
    const struct noted_run *runs = segment_at(segment, causes->runs);
    uint32_t count = causes->runs ? (uint32_t)min_u64(causes->run_count, MOST_RUNS) : 0, node = 0;
    uint64_t most_ns = 0;
    for (uint32_t i = count; i-- > 0 && runs[i].ns >= start_ns;) {
        uint64_t ns = 0;
        for (uint32_t k = i + 1; k-- > 0 && runs[k].ns >= start_ns;)
            ns += runs[k].group == runs[i].group ? runs[k].cpu_ns : 0;
        node = ns > most_ns ? runs[i].node : node;
        most_ns = max_u64(most_ns, ns);
        *all_ns += runs[i].cpu_ns;
    }
    return node;
}

/* A stack is given only if it speaks for a good part of the call. */
void causes_explain(struct segment *segment, const struct slot *slot, struct slow_call *call)
{
    const struct causes *causes = &slot->causes;
    const struct noted_wait *longest = NULL;
    uint64_t ran_ns = 0;
    if ((!causes->wait_count && !causes->runs) || !segment_spend(segment, 128))
        return;
    for (const struct noted_wait *wait = causes->waits; wait < causes->waits + wait_count(causes);
         wait++) {
        if (wait->to_ns >= call->start_ns && (!longest || length_ns(wait) > length_ns(longest)))
            longest = wait;
    }
    if (longest && !slot->is_sampled && length_ns(longest) < call->is.duration_ns / HANG_PART)
        longest = NULL;
    uint32_t node = hottest_run(segment, causes, call->start_ns, &ran_ns);
    uint64_t waited_ns = call->is.flags & SLOW_SAMPLED ? call->is.blocked_ns
                         : longest
                             ? max_u64(length_ns(longest), excess_u64(call->is.duration_ns, ran_ns))
                             : excess_u64(call->is.duration_ns, 2 * ran_ns);
    if (call->is.flags & SLOW_SAMPLED)
        ran_ns = excess_u64(item_slow_work_ns(&call->is), call->is.preempted_ns);
    /* No sleep is to blame for the wait for a processor, also where only a part of that is known.
     */
    if (call->is.preempted_ns >
        (call->is.flags & SLOW_SAMPLED ? waited_ns + ran_ns : call->is.blocked_ns))
        longest = NULL;
    if (longest && waited_ns >= ran_ns) {
        call->cause = copy_stack(segment, longest->stack);
        call->holder = copy_stack(segment, longest->holder);
    } else if (node && ran_ns >= waited_ns) {
        struct thread_stack stack;
        thread_stack_start(&stack, slot->tid);
        thread_stack_set_sample(&stack, segment, node);
        call->cause = thread_stack_put(segment, &stack);
    }
}

void causes_forget(struct segment *segment, struct slot *slot, uint64_t before_ns)
{
    struct causes *causes = &slot->causes;
    uint32_t runs = causes->runs, count = (uint32_t)min_u64(causes->run_count, MOST_RUNS);
    while (wait_count(causes) && causes->waits[0].to_ns < before_ns)
        drop_wait(segment, causes, 0);
    if (!runs ||
        (count && ((const struct noted_run *)segment_at(segment, runs))[count - 1].ns >= before_ns))
        return;
    causes->runs = causes->run_count = 0;
    slab_free_slow(segment, runs, RUNS_BYTES);
}
