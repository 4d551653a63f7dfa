#include "core/unwind/expression.h"

#define MOST_STEPS 256
#define MOST_VALUES 16

/* DWARF's DW_OP_*. */
enum operation {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST8S = 0x0f,
    OP_CONSTU,
    OP_CONSTS,
    OP_DUP,
    OP_DROP,
    OP_OVER,
    OP_PICK,
    OP_SWAP,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_NEG,
    OP_NOT,
    OP_OR,
    OP_PLUS,
    OP_PLUS_UCONST,
    OP_SHL,
    OP_SHR,
    OP_XOR = 0x27,
    OP_BRA,
    OP_EQ,
    OP_GE,
    OP_GT,
    OP_LE,
    OP_LT,
    OP_NE,
    OP_SKIP,
    OP_LIT0,
    OP_BREG0 = 0x70,
    OP_BREGX = 0x92,
    OP_NOP = 0x96,
};

struct evaluation {
    struct table_reader code;
    const struct registers *registers;
    const struct stack_copy *stack;
    uint64_t values[MOST_VALUES];
    uint32_t count;
};

static void push(struct evaluation *evaluation, uint64_t value)
{
    if (!(evaluation->code.has_failed |= evaluation->count == MOST_VALUES))
        evaluation->values[evaluation->count++] = value;
}

static uint64_t pick(struct evaluation *evaluation, uint64_t depth)
{
    evaluation->code.has_failed |= depth >= evaluation->count;
    return evaluation->code.has_failed ? 0 : evaluation->values[evaluation->count - 1 - depth];
}

static uint64_t pop(struct evaluation *evaluation)
{
    uint64_t value = pick(evaluation, 0);
    evaluation->count -= !evaluation->code.has_failed;
    return value;
}

static uint64_t combine(struct evaluation *evaluation, unsigned operation)
{
    uint64_t b = pop(evaluation), a = pop(evaluation);
    switch (operation) {
    case OP_SWAP:
        push(evaluation, b);
        return a;
    case OP_AND:
        return a & b;
    case OP_MINUS:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_OR:
        return a | b;
    case OP_PLUS:
        return a + b;
    case OP_SHL:
        return b < 64 ? a << b : 0;
    case OP_SHR:
        return b < 64 ? a >> b : 0;
    case OP_XOR:
        return a ^ b;
    case OP_EQ:
    case OP_NE:
        return (a == b) == (operation == OP_EQ);
    case OP_GE:
    case OP_LT:
        return ((int64_t)a >= (int64_t)b) == (operation == OP_GE);
    case OP_GT:
    case OP_LE:
        return ((int64_t)a > (int64_t)b) == (operation == OP_GT);
    default:
        evaluation->code.has_failed = true;
        return 0;
    }
}

static uint64_t from_register(struct evaluation *evaluation, uint64_t number)
{
    evaluation->code.has_failed |= number >= REGISTERS;
    return evaluation->registers->of[number % REGISTERS] + (uint64_t)table_sleb(&evaluation->code);
}

/* What the operation pushes. */
static uint64_t compute(struct evaluation *evaluation, unsigned operation)
{
    struct table_reader *code = &evaluation->code;
    uint64_t word = 0;
    if (operation - OP_LIT0 < 32)
        return operation - OP_LIT0;
    if (operation - OP_BREG0 < 32)
        return from_register(evaluation, operation - OP_BREG0);
    if (operation >= OP_CONST1U && operation <= OP_CONST8S) {
        size_t bytes = (size_t)1 << (operation - OP_CONST1U) / 2;
        return operation % 2 ? (uint64_t)table_signed(code, bytes) : table_unsigned(code, bytes);
    }
    switch (operation) {
    case OP_DEREF:
        if (!stack_copy_read(evaluation->stack, pop(evaluation), &word))
            code->has_failed = true;
        return word;
    case OP_CONSTU:
        return table_uleb(code);
    case OP_CONSTS:
        return (uint64_t)table_sleb(code);
    case OP_DUP:
    case OP_OVER:
        return pick(evaluation, operation == OP_OVER);
    case OP_PICK:
        return pick(evaluation, table_unsigned(code, 1));
    case OP_NEG:
    case OP_NOT:
        return ~pop(evaluation) + (operation == OP_NEG);
    case OP_PLUS_UCONST:
        word = table_uleb(code);
        return pop(evaluation) + word;
    case OP_BREGX:
        return from_register(evaluation, table_uleb(code));
    default:
        return combine(evaluation, operation);
    }
}

bool expression_evaluate(struct table_reader code, const struct registers *registers,
                         const struct stack_copy *stack, uint64_t *value)
{
    uint64_t bytes = table_uleb(&code);
    code.end = code.at + bytes;
    struct evaluation evaluation = {code, registers, stack, {*value}, 1};
    for (int step = 0; step < MOST_STEPS && table_has_more(&evaluation.code); step++) {
        unsigned operation = (unsigned)table_unsigned(&evaluation.code, 1);
        if (operation == OP_SKIP || operation == OP_BRA) {
            uint64_t distance = (uint64_t)table_signed(&evaluation.code, 2);
            if (operation == OP_SKIP || pop(&evaluation))
                evaluation.code.at += distance;
        } else if (operation == OP_DROP) {
            pop(&evaluation);
        } else if (operation != OP_NOP) {
            push(&evaluation, compute(&evaluation, operation));
        }
    }
    *value = pop(&evaluation);
    return !evaluation.code.has_failed && evaluation.code.at == code.end;
}
