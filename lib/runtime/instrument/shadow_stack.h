/* A stack for each thread, to match the exits of whole functions with their enters. Callers: the
 * compilers' hooks and the handlers of switched functions, also in signal handlers. */
#pragma once

#include "core/util/base.h"

struct function_call {
    uintptr_t function, call_site;
    uintptr_t stack; /* the stack pointer at the hook; 0 at an exit where that says nothing */
};

/* `frame` is what ringprof_stack_ would see inside the function, or 0 if that is not known.
 * `copy` tells apart the inlined copies of a function within one frame. */
void shadow_stack_enter(uint32_t name, struct function_call call, uintptr_t frame, uintptr_t copy);
void shadow_stack_exit(struct function_call call, bool frame_is_gone);

/* For exits at which the stack pointer is what it was at the entry. The first touches no vector
 * register. */
bool shadow_stack_has_call_at(uintptr_t stack);
void shadow_stack_exit_at(uintptr_t stack, uintptr_t call_site);

/* Whether the call's return address lies just below `frame`, which may be any number. */
bool shadow_stack_has_frame(struct function_call call, uintptr_t frame);

/* The first copy of the return address up the stack may be a stale one, in the function's own
 * variables. Gives the true frame if an open call shows it, and otherwise `guess`. */
uintptr_t shadow_stack_confirm_frame(struct function_call call, uintptr_t guess);
