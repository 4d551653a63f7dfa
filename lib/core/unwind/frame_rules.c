#include "core/unwind/frame_rules.h"

#define MOST_REMEMBERED 4

/* DWARF's DW_CFA_*. The last three have an operand in their low six bits. */
enum instruction {
    NOP,
    SET_LOC,
    ADVANCE_LOC1,
    ADVANCE_LOC2,
    ADVANCE_LOC4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    UNDEFINED,
    SAME_VALUE,
    REGISTER,
    REMEMBER_STATE,
    RESTORE_STATE,
    DEF_CFA,
    DEF_CFA_REGISTER,
    DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION,
    EXPRESSION,
    OFFSET_EXTENDED_SF,
    DEF_CFA_SF,
    DEF_CFA_OFFSET_SF,
    VAL_OFFSET,
    VAL_OFFSET_SF,
    VAL_EXPRESSION,
    NEGATE_RA_STATE_WITH_PC = 0x2c,
    NEGATE_RA_STATE,
    GNU_ARGS_SIZE,
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
};

struct row {
    struct rule cfa, of[REGISTERS + 1]; /* the last stands for every other register */
};

struct machine {
    const struct frame_entry *entry;
    struct table_reader reader;
    struct row row, initial, remembered[MOST_REMEMBERED];
    uint32_t depth;
};

static uint8_t take_register(struct machine *machine)
{
    return (uint8_t)min_u64(table_uleb(&machine->reader), REGISTERS);
}

static int32_t take_factored(struct machine *machine, bool is_signed)
{
    struct table_reader *reader = &machine->reader;
    uint64_t value = is_signed ? (uint64_t)table_sleb(reader) : table_uleb(reader);
    return (int32_t)(value * (uint64_t)machine->entry->data_factor);
}

static int32_t take_expression(struct table_reader *reader)
{
    uint64_t start = reader->at, bytes = table_uleb(reader);
    reader->has_failed |= bytes > reader->end - reader->at;
    reader->at += bytes;
    return (int32_t)(start - reader->table->base);
}

static void define_cfa(struct machine *machine, unsigned code)
{
    struct rule *cfa = &machine->row.cfa;
    cfa->kind = code == DEF_CFA_EXPRESSION ? RULE_EXPRESSION : RULE_REGISTER;
    if (code == DEF_CFA || code == DEF_CFA_SF || code == DEF_CFA_REGISTER)
        cfa->source = take_register(machine);
    if (code == DEF_CFA || code == DEF_CFA_OFFSET)
        cfa->value = (int32_t)table_uleb(&machine->reader);
    else if (code == DEF_CFA_SF || code == DEF_CFA_OFFSET_SF)
        cfa->value = take_factored(machine, true);
    else if (code == DEF_CFA_EXPRESSION)
        cfa->value = take_expression(&machine->reader);
}

static struct rule take_rule(struct machine *machine, unsigned code, uint8_t target)
{
    switch (code) {
    case OFFSET:
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
        return (struct rule){RULE_AT_OFFSET,
                             .value = take_factored(machine, code == OFFSET_EXTENDED_SF)};
    case VAL_OFFSET:
    case VAL_OFFSET_SF:
        return (struct rule){RULE_OFFSET, .value = take_factored(machine, code == VAL_OFFSET_SF)};
    case RESTORE:
    case RESTORE_EXTENDED:
        return machine->initial.of[target];
    case REGISTER:
        return (struct rule){RULE_REGISTER, .source = take_register(machine)};
    case EXPRESSION:
    case VAL_EXPRESSION:
        return (struct rule){code == EXPRESSION ? RULE_AT_EXPRESSION : RULE_EXPRESSION,
                             .value = take_expression(&machine->reader)};
    default:
        machine->reader.has_failed |= code != UNDEFINED && code != SAME_VALUE;
        return (struct rule){code == UNDEFINED ? RULE_UNDEFINED : RULE_SAME};
    }
}

/* Gives the address that the instructions after it are about. */
static uint64_t execute(struct machine *machine, uint64_t address)
{
    struct table_reader *reader = &machine->reader;
    unsigned byte = (unsigned)table_unsigned(reader, 1), code = byte & 0xc0 ? byte & 0xc0 : byte;
    switch (code) {
    case SET_LOC:
        return table_pointer(reader, machine->entry->encoding);
    case ADVANCE_LOC:
        return address + (byte & 63) * machine->entry->code_factor;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        return address +
               table_unsigned(reader, 1U << (code - ADVANCE_LOC1)) * machine->entry->code_factor;
    case REMEMBER_STATE:
        if (!(reader->has_failed |= machine->depth == MOST_REMEMBERED))
            machine->remembered[machine->depth++] = machine->row;
        break;
    case RESTORE_STATE:
        if (!(reader->has_failed |= !machine->depth))
            machine->row = machine->remembered[--machine->depth];
        break;
    case DEF_CFA:
    case DEF_CFA_SF:
    case DEF_CFA_REGISTER:
    case DEF_CFA_OFFSET:
    case DEF_CFA_OFFSET_SF:
    case DEF_CFA_EXPRESSION:
        define_cfa(machine, code);
        break;
    case GNU_ARGS_SIZE:
        table_uleb(reader);
        break;
    /* Signatures are taken off every return address, so it does not matter which have one. */
    case NEGATE_RA_STATE:
    case NEGATE_RA_STATE_WITH_PC:
    case NOP:
        break;
    default: {
        uint8_t target =
            byte & 0xc0 ? (uint8_t)min_u64(byte & 63, REGISTERS) : take_register(machine);
        machine->row.of[target] = take_rule(machine, code, target);
    }
    }
    return address;
}

bool frame_rules_at(struct frame_entry entry, uint64_t address, struct frame_rules *rules)
{
    struct machine machine = {&entry, entry.common};
    *rules = (struct frame_rules){entry.start, entry.end, entry.start,
                                  .return_register = (uint8_t)entry.return_register,
                                  .is_signal_frame = entry.is_signal_frame};
    while (table_has_more(&machine.reader))
        execute(&machine, 0);
    if (machine.reader.has_failed || entry.return_register >= REGISTERS)
        return false;
    machine.initial = machine.row;
    for (machine.reader = entry.own; table_has_more(&machine.reader);) {
        uint64_t next = execute(&machine, rules->start);
        if (next > address) {
            rules->end = min_u64(next, entry.end);
            break;
        }
        rules->start = next;
    }
    rules->cfa = machine.row.cfa;
    /* From the top, since on arm64 the low registers are the ones that no caller relies on. */
    for (uint8_t target = REGISTERS; target-- > 0 && rules->count < MOST_RULES;) {
        machine.row.of[target].target = target;
        if (machine.row.of[target].kind != RULE_SAME)
            rules->rules[rules->count++] = machine.row.of[target];
    }
    return !machine.reader.has_failed && rules->cfa.kind != RULE_SAME;
}
