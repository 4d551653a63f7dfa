#include "core/unwind/code_rules.h"

#include "core/unwind/instruction.h"

#define MOST_TRACED 4096
#define MOST_PATHS 16
#define MOST_SWEPT_BYTES (64 * KIB)
#define SEEN_BITS 4096
#define WORD_BYTES 8
#define CALL_ALIGNMENT 16

/* A register as it was at the start of the trace, plus an offset. */
struct value {
    uint8_t source; /* REGISTERS if the value is not known */
    int64_t offset;
};

struct path {
    uint64_t at;
    struct value sp, fp;
    struct value saved_fp; /* where the frame pointer was last loaded from */
    int64_t call_sp;       /* the highest offset from the first sp at which a call was made */
};

struct trace {
    struct path paths[MOST_PATHS];
    uint32_t count;
    uint64_t seen[SEEN_BITS / 64]; /* jumps, by a hash; a collision only gives up a path */
};

static const struct value unknown = {REGISTERS};

static struct value plus(struct value value, uint64_t bytes)
{
    return (struct value){value.source, value.offset + (int32_t)bytes};
}

static void load_fp(struct path *path, struct value slot)
{
    path->saved_fp = slot;
    path->fp = unknown;
}

static void apply(struct path *path, const struct instruction *instruction)
{
    switch (instruction->kind) {
    case INSTRUCTION_CALL:
        if (path->sp.source == REGISTER_SP && path->sp.offset > path->call_sp)
            path->call_sp = path->sp.offset;
        break;
    case INSTRUCTION_PUSH:
        path->sp.offset -= WORD_BYTES;
        break;
    case INSTRUCTION_LEAVE:
        path->sp = path->fp;
        __attribute__((fallthrough));
    case INSTRUCTION_POP_FP:
        load_fp(path, path->sp);
        __attribute__((fallthrough));
    case INSTRUCTION_POP:
        path->sp.offset += WORD_BYTES;
        break;
    case INSTRUCTION_LOAD_FP:
        load_fp(path, plus(path->sp, instruction->value));
        break;
    case INSTRUCTION_FP_FROM_SP:
        path->fp = plus(path->sp, instruction->value);
        break;
    case INSTRUCTION_SP_FROM_FP:
        path->sp = plus(path->fp, instruction->value);
        break;
    case INSTRUCTION_ADD_SP:
        path->sp = plus(path->sp, instruction->value);
        break;
    case INSTRUCTION_ALIGN_SP:
    case INSTRUCTION_SET_SP:
        path->sp = unknown;
        break;
    default:
        break;
    }
}

/* Gives whether the path goes on. */
static bool take_jump(struct trace *trace, struct path *path, const struct instruction *jump)
{
    uint64_t *word = &trace->seen[path->at % SEEN_BITS / 64], bit = UINT64_C(1) << path->at % 64;
    if (jump->target != TARGET_DIRECT || *word & bit)
        return false;
    *word |= bit;
    if (jump->kind == INSTRUCTION_JUMP) {
        path->at = jump->value;
    } else if (trace->count < MOST_PATHS) {
        trace->paths[trace->count] = *path;
        trace->paths[trace->count++].at = jump->value;
    }
    return true;
}

/* A function that calls has a frame, so it cannot return with the sp of a call. A path that seems
 * to has run past a call that never returns, into the next function. */
static bool rules_at_return(const struct path *path, struct frame_rules *rules)
{
    struct value sp = path->sp, saved = path->saved_fp;
    if (sp.source == REGISTERS || sp.offset < 0 || sp.offset > INT32_MAX / 2 ||
        (sp.source == REGISTER_SP && sp.offset <= path->call_sp))
        return false;
    rules->cfa = (struct rule){RULE_REGISTER, 0, sp.source, (int32_t)sp.offset + WORD_BYTES};
    rules->return_register = REGISTER_RETURN;
    rules->is_signal_frame = false;
    rules->count = 0;
    rules->rules[rules->count++] = (struct rule){RULE_AT_OFFSET, REGISTER_RETURN, 0, -WORD_BYTES};
    /* What lies below the sp has yet to be pushed. */
    if (saved.source == sp.source && saved.offset >= 0 && saved.offset < sp.offset)
        rules->rules[rules->count++] =
            (struct rule){RULE_AT_OFFSET, REGISTER_FP, 0, (int32_t)saved.offset - rules->cfa.value};
    return true;
}

bool code_rules_trace(struct table_reader code, bool is_after_call, struct frame_rules *rules)
{
    struct trace trace = {.count = 0};
    struct path path = {code.at, {REGISTER_SP}, {REGISTER_FP}, unknown, is_after_call ? 0 : -1};
    for (int step = 0; DECODES_STACK_CHANGES && step < MOST_TRACED; step++) {
        struct instruction next;
        code.at = path.at;
        code.has_failed = false;
        bool goes_on = instruction_decode(&code, &next) && next.kind != INSTRUCTION_STOP;
        path.at = code.at;
        /* A jump through a slot is a tail call, as in a PLT. */
        if (goes_on && (next.kind == INSTRUCTION_RETURN ||
                        (next.kind == INSTRUCTION_JUMP && next.target == TARGET_IN_SLOT))) {
            if (rules_at_return(&path, rules))
                return true;
            goes_on = false;
        }
        if (goes_on && (next.kind == INSTRUCTION_JUMP || next.kind == INSTRUCTION_BRANCH))
            goes_on = take_jump(&trace, &path, &next);
        if (goes_on)
            apply(&path, &next);
        else if (trace.count)
            path = trace.paths[--trace.count];
        else
            break;
    }
    return false;
}

/* A pass over a function in the order of its addresses. Depths count from the CFA. */
struct sweep {
    enum { BEFORE_PROLOGUE, IN_PROLOGUE, IN_BODY } part;
    int64_t least, depth, most, alignment;
};

static int64_t saved_bytes(const struct frame_rules *rules)
{
    int64_t bytes = 0;
    for (const struct rule *rule = rules->rules; rule < rules->rules + rules->count; rule++) {
        if (rule->kind == RULE_AT_OFFSET && -(int64_t)rule->value > bytes)
            bytes = -(int64_t)rule->value;
    }
    return bytes;
}

/* False if the frame can grow without a bound: by a computed size, or in a loop. */
static bool sweep_over(struct sweep *sweep, const struct instruction *next, uint64_t at)
{
    int64_t growth = next->kind == INSTRUCTION_PUSH     ? WORD_BYTES
                     : next->kind == INSTRUCTION_POP    ? -WORD_BYTES
                     : next->kind == INSTRUCTION_ADD_SP ? -(int64_t)(int32_t)next->value
                                                        : 0;
    bool is_jump = next->kind == INSTRUCTION_JUMP || next->kind == INSTRUCTION_BRANCH;
    if (next->kind == INSTRUCTION_SET_SP ||
        (next->kind == INSTRUCTION_BRANCH && next->value < at &&
         (sweep->part == IN_PROLOGUE ? sweep->least > 4 * (int64_t)KIB
                                     : sweep->depth > sweep->least + WORD_BYTES)))
        return false;
    if (sweep->part == IN_PROLOGUE && next->kind == INSTRUCTION_ADD_SP && growth > 0)
        sweep->least += growth;
    if (next->kind == INSTRUCTION_ALIGN_SP)
        sweep->alignment += (int64_t)excess_u64((uint32_t)next->value, CALL_ALIGNMENT);
    sweep->depth += growth;
    if (sweep->part == IN_PROLOGUE && (is_jump || next->kind == INSTRUCTION_CALL))
        sweep->part = IN_BODY;
    /* What follows an epilogue has the whole frame again. */
    if (sweep->part == IN_BODY && sweep->depth < sweep->least)
        sweep->depth = sweep->least;
    sweep->most = sweep->depth > sweep->most ? sweep->depth : sweep->most;
    return true;
}

/* The least is what the prologue saves and reserves. Arguments and alignment may add to that. */
struct frame_size code_rules_frame_size(struct table_reader code, const struct frame_rules *rules)
{
    struct sweep sweep = {BEFORE_PROLOGUE, saved_bytes(rules)};
    bool is_bounded = DECODES_STACK_CHANGES && code.end - code.at <= MOST_SWEPT_BYTES;
    for (struct instruction next; is_bounded && table_has_more(&code);) {
        is_bounded = instruction_decode(&code, &next);
        if (sweep.part != BEFORE_PROLOGUE) {
            is_bounded = is_bounded && sweep_over(&sweep, &next, code.at);
        } else if (next.kind == INSTRUCTION_FP_FROM_SP) {
            sweep.part = IN_PROLOGUE;
            sweep.depth = 2 * (int64_t)WORD_BYTES;
        }
    }
    /* The sp is aligned at a call, and the prologue may or may not have seen to that. */
    int64_t most = (sweep.most + sweep.alignment + CALL_ALIGNMENT - 1) & -CALL_ALIGNMENT;
    is_bounded &= sweep.part == IN_BODY && most < INT32_MAX;
    return (struct frame_size){
        (uint32_t)min_u64((uint64_t)(sweep.least & -CALL_ALIGNMENT), INT32_MAX),
        is_bounded ? (uint32_t)most : FRAME_UNBOUNDED};
}
