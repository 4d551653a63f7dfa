/* Unwinds the stack of a thread that stands still, from the process's memory. Callers: the sampler.
 */
#pragma once

#include "core/sampler/address_space.h"

/* With `has_all` false, only the sp and the pc are known. */
void live_stack_unwind(struct address_space *space, struct registers registers, bool has_all,
                       struct unwind_stack *stack);
