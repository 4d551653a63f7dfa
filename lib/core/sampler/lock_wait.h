/* Tells what a wait for a futex is for, and which thread holds that, from how glibc and musl use
 * futexes and lay their objects out. Callers: blocked_call.c. */
#pragma once

#include "core/format/items.h"
#include "core/sampler/target.h"

struct lock_wait {
    enum wait_kind kind;
    uint32_t holder; /* as the process knows it; 0 if the lock does not tell */
    bool is_refused; /* see STACK_REFUSED */
};

/* WAIT_OTHER for all that it does not recognize. */
struct lock_wait lock_wait_of(const struct target *target, const uint64_t arguments[6],
                              uint64_t sp);
