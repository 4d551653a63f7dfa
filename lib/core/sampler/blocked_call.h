/* The system call that a thread is blocked in, as /proc tells it: what it waits for, and who holds
 * that. Nothing here stops the thread. Callers: the sampler. */
#pragma once

#include "core/sampler/target.h"
#include "core/shm/thread_stack.h"

struct blocked_call {
    int64_t number; /* negative outside a call, as in a page fault or a stop */
    uint64_t arguments[6], sp, pc;
};

enum thread_state { THREAD_BLOCKED, THREAD_RUNNING, THREAD_FORBIDDEN, THREAD_GONE };

enum thread_state blocked_call_read(const struct target *target, uint32_t tid,
                                    struct blocked_call *call);

/* Fills in the kind of wait, the call's name, the descriptor's path and the lock's holder.
 * `last_holder` is set only if the process has other ids in a namespace of its own. It keeps the
 * thread that the last search for such an id found. */
void blocked_call_describe(const struct target *target, uint32_t *last_holder,
                           const struct blocked_call *call, struct thread_stack *stack);
