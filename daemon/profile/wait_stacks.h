/* What its stack tells of each wait outside scopes. Callers: idle_waits. */
#pragma once

#include "profile/profile.h"

/* By the functions of libc in which it ends. Where several fit, the last here counts. */
enum wait_call {
    WAIT_CALL_OTHER,
    WAIT_CALL_SLEEP,
    WAIT_CALL_DISK,
    WAIT_CALL_POLL,
    WAIT_CALL_EPOLL,
    WAIT_CALL_CONDITION,
    WAIT_CALL_SEMAPHORE,
    WAIT_CALL_ACCEPT, /* or a wait for a signal */
    WAIT_CALL_LOCK    /* or a condition with a deadline, of which interpreters make their lock */
};

/* Depths count the program's own frames, and not those of libc. A stack that is cut short is
 * deeper than any other. */
struct wait_stack {
    uint32_t node, thread;
    enum wait_call call;
    uint32_t depth;
    uint32_t inherited; /* the part of the depth that a forked child has from its parent */
    bool is_main_thread, is_recursive;
    bool has_children; /* the function that waits here has forked others */
    uint64_t value, samples;
    uint64_t pool, place; /* hashes: of the function in which its thread began, and of all */
};

struct wait_stacks {
    ARRAY(struct wait_stack) list; /* in the order of pool, place and thread */
};

/* False if memory is out. The caller frees the list in any case. */
bool wait_stacks_collect(struct wait_stacks *stacks, const struct profile *profile);

/* The depth to which the two are the same. */
uint32_t wait_stacks_shared_depth(const struct profile *profile, const struct wait_stack *a,
                                  const struct wait_stack *b);
