/* Works out from machine code what the tables do not tell. Both fail on arm64. Callers: the
 * unwinder. */
#pragma once

#include "core/unwind/frame_rules.h"

/* For code without a table: follows it from where `code` stands to a return, and sets the CFA and
 * the rules for the return address and the frame pointer. */
bool code_rules_trace(struct table_reader code, bool is_after_call, struct frame_rules *rules);

/* How far the CFA can be from the sp. */
struct frame_size {
    uint32_t least, most; /* the second is FRAME_UNBOUNDED after an `alloca`, or if not known */
};
#define FRAME_UNBOUNDED UINT32_MAX

/* Of a function that has a frame pointer, and those rules in its body. `code` spans it. */
struct frame_size code_rules_frame_size(struct table_reader code, const struct frame_rules *rules);
