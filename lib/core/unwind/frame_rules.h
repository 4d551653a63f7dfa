/* Runs a function's call frame instructions, which give the rules for finding its caller's
 * registers at one address. Callers: the unwinder. */
#pragma once

#include "core/unwind/eh_frame.h"
#include "core/unwind/registers.h"

/* The CFA is the stack pointer as it was before the call. */
enum rule_kind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET, /* saved at the CFA plus `value` */
    RULE_OFFSET,    /* is the CFA plus `value` */
    RULE_REGISTER,  /* is register `source` plus `value` */
    RULE_AT_EXPRESSION,
    RULE_EXPRESSION, /* of both, the length and then the code lie `value` past the table's base */
};

struct rule {
    uint8_t kind, target, source;
    int32_t value;
};

/* Those of the registers that a function must keep, and of its return address. */
#define MOST_RULES 17

struct frame_rules {
    uint64_t start, end; /* they hold for these addresses */
    uint64_t function;
    struct rule cfa;
    uint8_t count, return_register;
    bool is_signal_frame;
    struct rule rules[MOST_RULES]; /* all but RULE_SAME */
};

/* False if the instructions make no sense. */
bool frame_rules_at(struct frame_entry entry, uint64_t address, struct frame_rules *rules);
