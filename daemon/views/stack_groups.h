/* The threads' present stacks: those that are alike as one group, the most stuck first, and the
 * deadlocks among them. Callers: now_stacks.c. */
#pragma once

#include "request/request.h"

struct looked_thread {
    const struct profile *profile;
    const struct stack_entry *stack;
    const struct thread *thread;   /* NULL if it has had no scope */
    uint32_t holder;               /* index of the thread that it is stuck on, or NONE */
    uint32_t waiters, last_waiter; /* how many are stuck on its mutexes, and the index of one */
    uint32_t deadlock;             /* from 1, or 0 */
    uint64_t call_ns;              /* the age of its innermost open call, unless that is idle */
    bool is_stuck;                 /* it is in such a call, or waits for a lock */
    uint32_t rank, group;          /* its own, and the best of its group's */
};

struct stack_groups {
    ARRAY(struct looked_thread) threads; /* by pid and id */
    uint32_t *order;                     /* their indexes, group by group */
    ARRAY(uint32_t) deadlocks;           /* the index of the first thread of each */
};

/* Call stack_groups_free whatever this gives. */
int stack_groups_make(struct stack_groups *groups, const struct profile *profile);

/* NULL if that thread has not been looked at. */
const struct looked_thread *stack_groups_find(const struct stack_groups *groups, uint32_t process,
                                              uint64_t tid);

/* The index of the next thread in the deadlock of that one, or NONE after the last. */
uint32_t stack_groups_next(const struct stack_groups *groups, uint32_t index);

void stack_groups_free(struct stack_groups *groups);
