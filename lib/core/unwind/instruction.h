/* Decodes as much of a machine instruction as unwinding needs: its length, where it leads, and on
 * x86-64 what it does to the stack and frame pointers. Callers: the unwinder and the symbolizer. */
#pragma once

#include "core/unwind/table_reader.h"

#if defined(__x86_64__)
enum { LEAST_CALL_BYTES = 2, MOST_CALL_BYTES = 7, DECODES_STACK_CHANGES = true };
#else
enum { LEAST_CALL_BYTES = 4, MOST_CALL_BYTES = 4, DECODES_STACK_CHANGES = false };
#endif

enum instruction_kind {
    INSTRUCTION_OTHER,
    INSTRUCTION_NOP,
    INSTRUCTION_CALL,
    INSTRUCTION_BRANCH, /* a conditional jump */
    INSTRUCTION_JUMP,
    INSTRUCTION_RETURN,
    INSTRUCTION_STOP, /* a trap, or another after which the next one does not run */
    INSTRUCTION_PUSH,
    INSTRUCTION_POP,
    INSTRUCTION_POP_FP,
    INSTRUCTION_LEAVE,
    INSTRUCTION_LOAD_FP,    /* from the sp plus `value` */
    INSTRUCTION_FP_FROM_SP, /* plus `value` */
    INSTRUCTION_SP_FROM_FP, /* plus `value` */
    INSTRUCTION_ADD_SP,     /* `value` */
    INSTRUCTION_ALIGN_SP,   /* to `value` bytes */
    INSTRUCTION_SET_SP,     /* to what only the running program knows */
};

struct instruction {
    enum instruction_kind kind;
    /* Of a call or a jump. `value` is the target's address, or that of a slot that holds it. */
    enum { TARGET_COMPUTED, TARGET_DIRECT, TARGET_IN_SLOT } target;
    uint64_t value;
};

static inline bool instruction_ends_flow(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_RETURN ||
           instruction->kind == INSTRUCTION_STOP;
}

/* Moves `code` past it. False if the bytes are not there, or are no instruction. */
bool instruction_decode(struct table_reader *code, struct instruction *instruction);
