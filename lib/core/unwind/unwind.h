/* Turns a thread's registers and a copy of its stack into the list of its frames: by tables, and
 * where there is none by the machine code or by frame pointers. It reads no memory but the copy and
 * its caches, so it cannot fault. Callers: the sampler. */
#pragma once

#include "core/unwind/walk.h"

struct unwind_stack {
    uint32_t count;
    bool is_whole;             /* it reaches the start of the thread or fiber */
    struct walk_position last; /* in the last frame */
    bool has_frame_pointer;    /* that of `last` leads to the caller that was not found */
    struct unwind_frame frames[MAX_STACK_FRAMES]; /* innermost first */
};

/* A frame pointer of 0 is one that is not known. */
void unwind(const struct unwinder *unwinder, const struct registers *untrusted_registers,
            const struct stack_copy *untrusted_copy, struct unwind_stack *stack);

/* Goes on from the last frame of a stack that is not whole, in a copy of another part of memory,
 * such as the stack that a handler on an alternate one has interrupted. */
void unwind_further(const struct unwinder *unwinder, const struct stack_copy *untrusted_copy,
                    struct unwind_stack *stack);
