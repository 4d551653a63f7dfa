/* What a function that is switched on does at its entry. Callers: the handlers of both ways of
 * switching. */
#pragma once

#include "runtime/instrument/function_table.h"
#include "runtime/instrument/shadow_stack.h"

/* `return_slot` is where its return address lies, or NULL if that is not known. */
__attribute__((no_sanitize("address", "thread"))) static inline void
function_enter(const struct function_table *table, struct function *function,
               const uintptr_t *stack, const uintptr_t *return_slot)
{
    shadow_stack_enter(
        function_table_name(table, function),
        (struct function_call){function->address, return_slot ? *return_slot : 0, (uintptr_t)stack},
        return_slot ? (uintptr_t)(return_slot + 1) : 0, 0);
}
