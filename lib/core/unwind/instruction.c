#include "core/unwind/instruction.h"

#if defined(__x86_64__)
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum { RSP = 4, RBP = 5, RIP = 16, NO_REGISTER };
#define MOST_PREFIXES 14
/* An opcode is its map, times this, plus its byte. */
#define MAP 0x100U

/* What follows each opcode of the first two maps:
 *   .  nothing            m  a ModRM byte                 p  it is a prefix
 *   b  1 byte             B  both                         e  it leads to another map
 *   z  2 or 4 bytes       Z  both                         x  it is invalid, or of no use here
 *   v  2, 4 or 8 bytes    t  ModRM, and for `test` more   w  2 bytes      a  8 bytes */
static const char operands[2 * MAP + 1] = "mmmmbzxxmmmmbzxe" /* 00 */
                                          "mmmmbzxxmmmmbzxx"
                                          "mmmmbzpxmmmmbzpx"
                                          "mmmmbzpxmmmmbzpx"
                                          "pppppppppppppppp" /* 40 */
                                          "................"
                                          "xxemppppzZbB...."
                                          "bbbbbbbbbbbbbbbb"
                                          "BZxBmmmmmmmmmmmm" /* 80 */
                                          "..........x....."
                                          "aaaa....bz......"
                                          "bbbbbbbbvvvvvvvv"
                                          "BBw.eeBZx.xx.bxx" /* c0 */
                                          "mmmmxxx.mmmmmmmm"
                                          "bbbbbbbbzzxb...."
                                          "pxpp..tt......mm"
                                          "mmmmx.....x.xm.x" /* 0f 00 */
                                          "mmmmmmmmmmmmmmmm"
                                          "mmmmxxxxmmmmmmmm"
                                          "......x.exexxxxx"
                                          "mmmmmmmmmmmmmmmm" /* 0f 40 */
                                          "mmmmmmmmmmmmmmmm"
                                          "mmmmmmmmmmmmmmmm"
                                          "BBBBmmm.mmmmmmmm"
                                          "zzzzzzzzzzzzzzzz" /* 0f 80 */
                                          "mmmmmmmmmmmmmmmm"
                                          "...mBmmm...mBmmm"
                                          "mmmmmmmmmmBmmmmm"
                                          "mmBmBBBm........" /* 0f c0 */
                                          "mmmmmmmmmmmmmmmm"
                                          "mmmmmmmmmmmmmmmm"
                                          "mmmmmmmmmmmmmmmm";

struct fields {
    unsigned opcode, rex;
    bool is_16_bit;
    unsigned extension; /* of the opcode, in the ModRM byte; the same bits as `reg` */
    unsigned reg, rm;   /* the registers that it names; `rm` is none if that is in memory */
    unsigned base;      /* of an address that is only this register plus `displacement` */
    uint64_t displacement, immediate;
};

static unsigned take_byte(struct table_reader *code)
{
    return (unsigned)table_unsigned(code, 1);
}

static void take_opcode(struct table_reader *code, struct fields *fields)
{
    unsigned byte = take_byte(code), map = 0;
    for (int i = 0; i < MOST_PREFIXES && operands[byte] == 'p'; i++, byte = take_byte(code)) {
        fields->rex = byte >> 4 == 4 ? byte : 0;
        fields->is_16_bit |= byte == 0x66;
    }
    if (byte == 0x0f) {
        byte = take_byte(code);
        map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
    } else if (operands[byte] == 'e') { /* VEX of two or three bytes, or EVEX of four */
        unsigned first = take_byte(code);
        map = byte == 0xc5 ? 1 : first & 7;
        code->at += byte == 0xc5 ? 0 : byte == 0xc4 ? 1 : 2;
        code->has_failed |= !map;
        byte = map == 1 ? take_byte(code) : 0;
    }
    fields->opcode = map * MAP + (map > 1 ? take_byte(code) : byte);
}

static void take_modrm(struct table_reader *code, struct fields *fields)
{
    unsigned byte = take_byte(code), mode = byte >> 6, low = byte & 7;
    bool has_sib = mode != 3 && low == RSP, has_index = false;
    fields->extension = byte >> 3 & 7;
    fields->reg = fields->extension + (fields->rex & REX_R ? 8 : 0);
    if (has_sib) {
        byte = take_byte(code);
        low = byte & 7;
        has_index = (byte >> 3 & 7) != RSP || fields->rex & REX_X;
    }
    bool has_base = mode || low != RBP;
    unsigned named = low + (fields->rex & REX_B ? 8 : 0);
    if (mode == 3)
        fields->rm = named;
    else if (!has_index && (has_base || !has_sib))
        fields->base = has_base ? named : RIP;
    fields->displacement = (uint64_t)table_signed(code, mode == 2 || !has_base ? 4 : mode == 1);
}

static size_t immediate_bytes(char form, const struct fields *fields)
{
    size_t full = fields->is_16_bit && !(fields->rex & REX_W) ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'z':
    case 'Z':
        return full;
    case 'v':
        return fields->rex & REX_W ? 8 : full;
    case 'a':
        return 8;
    case 't':
        return fields->extension > 1 ? 0 : fields->opcode & 1 ? full : 1;
    default:
        return 0;
    }
}

static struct instruction of_kind(enum instruction_kind kind, uint64_t value)
{
    return (struct instruction){kind, .value = value};
}

/* `mov` and `lea`, which set register `to` to register `from` plus the displacement. */
static struct instruction classify_move(const struct fields *fields, unsigned to, unsigned from)
{
    if (to == RBP && from == RSP)
        return of_kind(INSTRUCTION_FP_FROM_SP, fields->displacement);
    return of_kind(to != RSP     ? INSTRUCTION_OTHER
                   : from == RSP ? INSTRUCTION_ADD_SP
                   : from == RBP ? INSTRUCTION_SP_FROM_FP
                                 : INSTRUCTION_SET_SP,
                   fields->displacement);
}

static struct instruction classify_arithmetic(const struct fields *fields)
{
    enum { ADD = 0, AND = 4, SUB = 5, CMP = 7 };
    bool has_immediate = fields->opcode > 0x80;
    unsigned operation = has_immediate ? fields->extension : fields->opcode >> 3;
    unsigned to = !has_immediate && fields->opcode & 2 ? fields->reg : fields->rm;
    if (to != RSP || operation == CMP)
        return of_kind(INSTRUCTION_OTHER, 0);
    if (has_immediate && (operation == ADD || operation == SUB))
        return of_kind(INSTRUCTION_ADD_SP,
                       operation == ADD ? fields->immediate : -fields->immediate);
    return of_kind(has_immediate && operation == AND ? INSTRUCTION_ALIGN_SP : INSTRUCTION_SET_SP,
                   -fields->immediate);
}

static struct instruction classify_indirect(const struct fields *fields, uint64_t next)
{
    static const enum instruction_kind kinds[8] = {
        [2] = INSTRUCTION_CALL, [4] = INSTRUCTION_JUMP, [6] = INSTRUCTION_PUSH};
    return (struct instruction){kinds[fields->extension],
                                fields->base == RIP ? TARGET_IN_SLOT : TARGET_COMPUTED,
                                next + fields->displacement};
}

static struct instruction classify(const struct fields *fields, uint64_t next)
{
    unsigned opcode = fields->opcode;
    if (opcode >> 4 == 7 || opcode >> 4 == 0x18 || opcode >> 2 == 0xe0 >> 2)
        return (struct instruction){INSTRUCTION_BRANCH, TARGET_DIRECT, next + fields->immediate};
    if (opcode == 0x58 + RBP && !(fields->rex & REX_B))
        return of_kind(INSTRUCTION_POP_FP, 0);
    if (opcode >> 4 == 5)
        return of_kind(opcode < 0x58 ? INSTRUCTION_PUSH : INSTRUCTION_POP, 0);
    if ((opcode < 0x40 && (opcode & 5) == 1) || opcode == 0x81 || opcode == 0x83)
        return classify_arithmetic(fields);
    switch (opcode) {
    case 0xe8:
    case 0xe9:
    case 0xeb:
        return (struct instruction){opcode == 0xe8 ? INSTRUCTION_CALL : INSTRUCTION_JUMP,
                                    TARGET_DIRECT, next + fields->immediate};
    case 0xff:
        return classify_indirect(fields, next);
    case 0x87: /* xchg */
        return classify_move(fields, fields->rm == RSP ? RSP : fields->reg, NO_REGISTER);
    case 0x89:
        return classify_move(fields, fields->rm, fields->reg);
    case 0x8b:
        return fields->reg == RBP && fields->base == RSP
                   ? of_kind(INSTRUCTION_LOAD_FP, fields->displacement)
                   : classify_move(fields, fields->reg, fields->rm);
    case 0x8d: /* lea */
        return classify_move(fields, fields->reg, fields->base);
    case 0x68:
    case 0x6a:
    case 0x9c:
        return of_kind(INSTRUCTION_PUSH, 0);
    case 0x8f:
    case 0x9d:
        return of_kind(INSTRUCTION_POP, 0);
    case 0xc3:
        return of_kind(INSTRUCTION_RETURN, 0);
    case 0xc9:
        return of_kind(INSTRUCTION_LEAVE, 0);
    case 0xc2: /* a return that pops arguments, which no table could describe either */
    case 0xcc:
    case 0xf4:
    case MAP + 0x0b:
        return of_kind(INSTRUCTION_STOP, 0);
    case 0x90:
    case MAP + 0x1f:
        return of_kind(INSTRUCTION_NOP, 0);
    default:
        return of_kind(INSTRUCTION_OTHER, 0);
    }
}

bool instruction_decode(struct table_reader *code, struct instruction *instruction)
{
    struct fields fields = {.reg = NO_REGISTER, .rm = NO_REGISTER, .base = NO_REGISTER};
    take_opcode(code, &fields);
    const char *form = fields.opcode < 2 * MAP    ? &operands[fields.opcode]
                       : fields.opcode / MAP == 3 ? "B"
                                                  : "m";
    if (*form == 'm' || *form == 'B' || *form == 'Z' || *form == 't')
        take_modrm(code, &fields);
    fields.immediate = (uint64_t)table_signed(code, immediate_bytes(*form, &fields));
    *instruction = classify(&fields, code->at);
    /* With another extension, `pop` is the start of AMD's XOP. */
    return !code->has_failed && *form != 'x' && *form != 'e' && *form != 'p' &&
           !(fields.opcode == 0x8f && fields.extension);
}
#else
bool instruction_decode(struct table_reader *code, struct instruction *instruction)
{
    static const struct form {
        uint32_t mask, bits;
        enum instruction_kind kind;
        uint8_t offset_at, offset_bits;
    } forms[] = {
        {0xfc000000, 0x94000000, INSTRUCTION_CALL, 0, 26},   /* bl */
        {0xfc000000, 0x14000000, INSTRUCTION_JUMP, 0, 26},   /* b */
        {0xff000000, 0x54000000, INSTRUCTION_BRANCH, 5, 19}, /* b.cond */
        {0x7e000000, 0x34000000, INSTRUCTION_BRANCH, 5, 19}, /* cbz, cbnz */
        {0x7e000000, 0x36000000, INSTRUCTION_BRANCH, 5, 14}, /* tbz, tbnz */
        {0xfefff000, 0xd63f0000, INSTRUCTION_CALL},          /* blr, also of a signed address */
        {0xfefff000, 0xd61f0000, INSTRUCTION_JUMP},          /* br, likewise */
        {0xfffff000, 0xd65f0000, INSTRUCTION_RETURN},
        {0xffffffff, 0xd503201f, INSTRUCTION_NOP},
        {0, 0, INSTRUCTION_OTHER},
    };
    uint64_t address = code->at, word = table_unsigned(code, 4);
    const struct form *form = forms;
    while ((word & form->mask) != form->bits)
        form++;
    uint64_t span = UINT64_C(1) << form->offset_bits, offset = (word >> form->offset_at) % span;
    *instruction =
        (struct instruction){form->kind, form->offset_bits ? TARGET_DIRECT : TARGET_COMPUTED,
                             address + 4 * (offset < span / 2 ? offset : offset - span)};
    return !code->has_failed;
}
#endif
