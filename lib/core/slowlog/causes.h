/* Notes where a thread waits and runs while it is inside calls, and gives a slow call the likeliest
 * of those stacks. Callers: the sampler, and the drain. */
#pragma once

#include "core/shm/thread_slot.h"
#include "core/shm/thread_stack.h"
#include "core/slowlog/slow_calls.h"

/* For these the ring has been drained up to `now_ns`. `holder` may be NULL. */
void causes_note_wait(struct segment *segment, struct slot *slot, uint64_t now_ns,
                      const struct thread_stack *stack, const struct thread_stack *holder);

/* The thread has not run since that, until now. */
void causes_extend_wait(struct slot *slot, uint64_t noted_ns, uint64_t now_ns);

/* A sample. Those of one `group` have the same functions on their stacks. */
struct noted_run {
    uint64_t ns;
    uint32_t node, group;
    uint64_t cpu_ns;
};

void causes_note_run(struct segment *segment, struct slot *slot, struct noted_run run);

/* For a call of that thread that has just ended. */
void causes_explain(struct segment *segment, const struct slot *slot, struct slow_call *call);

/* Lets go of all that came before that time. */
void causes_forget(struct segment *segment, struct slot *slot, uint64_t before_ns);
