/* Evaluates the DWARF expressions of unwind tables, which PLTs, realigned stacks and hand-written
 * assembly need. Callers: the unwinder. */
#pragma once

#include "core/unwind/registers.h"
#include "core/unwind/table_reader.h"

/* `code` is at the expression's length. It starts with `*value` on its stack, and leaves the result
 * there. False if it is faulty, runs too long, or reads memory that is not in the copy. */
bool expression_evaluate(struct table_reader code, const struct registers *registers,
                         const struct stack_copy *stack, uint64_t *value);
