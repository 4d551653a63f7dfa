/* The threads' present stacks: those that are alike as one group, the most stuck first, and the
 * deadlocks among them. Callers: `now`. */
#pragma once

#include "request/request.h"

struct looked_thread {
    const struct profile *profile;
    const struct stack_entry *stack;
    const struct thread *thread; /* NULL if it has had no scope */
    uint32_t holder;             /* index of the thread that it is stuck on, or NONE */
    uint32_t deadlock;           /* from 1, or 0 */
    uint64_t call_ns;            /* the age of its innermost open call, unless that is idle */
    bool is_stuck;               /* it is in such a call, or waits for a lock */
    uint32_t rank, group;        /* its own, and the best of its group's */
};

struct stack_groups {
    ARRAY(struct looked_thread) threads; /* by pid and id */
    uint32_t *order;                     /* their indexes, group by group */
    uint32_t deadlocks;
};

/* Call stack_groups_free whatever this gives. */
int stack_groups_make(struct stack_groups *groups, const struct profile *profile);

/* NULL if that thread has not been looked at. */
const struct looked_thread *stack_groups_find(const struct stack_groups *groups, uint32_t process,
                                              uint64_t tid);

void stack_groups_free(struct stack_groups *groups);
