/* What its stack tells of each wait outside scopes. Callers: idle_waits. */
#pragma once

#include "profile/profile.h"

/* By the functions of libc in which it ends, and their wrappers. Where several fit, the last here
 * counts. */
enum wait_call {
    WAIT_CALL_OTHER,
    WAIT_CALL_JOIN,
    WAIT_CALL_SLEEP,
    WAIT_CALL_DISK,
    WAIT_CALL_POLL,
    WAIT_CALL_EPOLL,
    WAIT_CALL_CONDITION,
    WAIT_CALL_SEMAPHORE,
    WAIT_CALL_DEADLINE, /* a condition that has one. Interpreters make their lock of it */
    WAIT_CALL_ACCEPT,   /* or a wait for a signal */
    WAIT_CALL_LOCK
};

/* Depths count the program's own frames, and neither those of libc nor wrappers around the wait. A
 * stack that is cut short is deeper than any other. */
struct wait_stack {
    uint32_t node, thread;
    enum wait_call call;
    uint32_t depth;
    uint32_t inherited; /* the part of the depth that a forked child has from its parent */
    uint32_t below_top; /* the part after that, or else after the frames that start its thread */
    uint32_t runtime;   /* the part before its generated code, or 0 if it has none */
    bool is_main_thread, is_interpreted;
    bool takes_work;   /* by its name, the function that the thread's top has called */
    bool has_children; /* the function that waits here, or its caller, has forked others */
    uint64_t value, samples;
    uint64_t pool, place; /* hashes: of its thread's name and top, and of all frames */
};

struct wait_stacks {
    ARRAY(struct wait_stack) list; /* in the order of pool, place and thread */
};

/* False if memory is out. The caller frees the list in any case. */
bool wait_stacks_collect(struct wait_stacks *stacks, const struct profile *profile);

/* The depth to which the two are the same. */
uint32_t wait_stacks_shared_depth(const struct profile *profile, const struct wait_stack *a,
                                  const struct wait_stack *b);
