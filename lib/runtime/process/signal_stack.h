/* Gives threads an alternate signal stack, on which a handler can run after a stack overflow.
 * Callers: a thread's first probe, and the life cycle. */
#pragma once

#include "core/util/base.h"

/* Until then signal_stack_give does nothing. For the collector. */
void signal_stack_switch(bool is_wanted);

/* Unless the calling thread has one. The stack of the slot's last thread is used again; NO_SLOT is
 * for the main thread alone. Safe in signal handlers, and keeps errno. */
#define NO_SLOT UINT32_MAX
void signal_stack_give(uint32_t slot);

/* In the child of a fork, whose thread keeps the stack that it has. */
void signal_stack_forget(void);
