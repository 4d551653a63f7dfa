/* Finds a frame's caller where the rules need what a sample lacks, or where there are none. A stack
 * is full of return addresses that earlier calls have left behind, so every guess is checked, and
 * of two that pass neither is taken. Callers: the unwinder. */
#pragma once

#include "core/unwind/walk.h"

/* For a frame with a table, whose CFA depends on a frame pointer that is not known, as in a blocked
 * thread, or on a word in the red zone, which perf events do not copy. */
enum step guess_caller(struct walk *walk, const struct unwind_frame *frame,
                       struct cached_rules *cached);

/* For interrupted code without a table, such as a JIT's, which may have no frame. */
enum step guess_caller_of_leaf(struct walk *walk, const struct unwind_frame *frame);
