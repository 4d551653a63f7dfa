/* Lends threads an alternate stack for signals. Without one, the kernel puts a signal's frame of
 * some 4 KiB wherever the thread is: on a coroutine's small stack, or past the end of its own. Only
 * a thread itself can take one. Callers: threads at their start and in probes, and the collector.
 */
#pragma once

#include "core/util/base.h"

struct signal_stack {
    uint32_t tid; /* 0 if it is free */
    char *memory;
    void *(*run)(void *), *argument; /* for a thread that is being started */
};

/* Until then no thread gets one. For the collector. */
void signal_stack_begin(void);

/* The rest is safe in signal handlers, and keeps errno. */

/* NULL if none is wanted or to be had. A thread must then take it, or it must be returned. */
struct signal_stack *signal_stack_reserve(void);
void signal_stack_return(struct signal_stack *stack);

/* A thread that has one of its own keeps that. */
void signal_stack_take(struct signal_stack *stack);

/* Reserves and takes one, unless the calling thread has done so. */
void signal_stack_give(void);

/* Whether that thread has taken one. */
bool signal_stack_has(uint32_t tid);

/* Sends the signal to all those, but for the caller. */
void signal_stack_signal_others(int signal);

/* In the child, whose thread keeps the stack that it has. */
void signal_stack_after_fork(void);
