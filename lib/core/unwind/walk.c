#include "core/unwind/walk.h"

#include "core/unwind/expression.h"
#include "core/unwind/instruction.h"

/* The loader's entry code has no table, and calls constructors within this many bytes. */
#define ENTRY_CODE_BYTES 96
#define FIBER_END_BYTES 32

static uint64_t without_signature(uint64_t return_address)
{
#if defined(__aarch64__)
    /* XPACLRI, which does nothing on a processor that signs no addresses. */
    register uint64_t link __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(link));
    return link;
#else
    return return_address;
#endif
}

struct cached_rules *walk_locate(const struct walk *walk, struct unwind_frame *frame)
{
    /* A return address may be the first of the next function. */
    bool is_in_call = walk->at.source != FROM_INTERRUPT;
    uint64_t address = walk->at.registers.of[REGISTER_PC] - is_in_call;
    *frame = (struct unwind_frame){address, address};
    if (!walk->unwinder->find(walk->unwinder->context, address, &frame->module))
        return NULL;
    struct cached_rules *cached = rules_cache_find(walk->unwinder->cache, frame->module.table,
                                                   address - frame->module.bias, is_in_call);
    frame->function = cached->rules.function + frame->module.bias;
    return cached;
}

static const struct unwind_table *table_of(const struct unwind_frame *frame,
                                           const struct cached_rules *cached)
{
    const struct unwind_table *table = frame->module.table;
    return cached->kind == RULES_OF_DEBUG_FRAME && table->debug_frame ? table->debug_frame : table;
}

/* `*value` is the CFA before, and the register's value after. */
static bool follow(const struct walk *walk, const struct unwind_table *table,
                   const struct rule *rule, uint64_t *value)
{
    bool is_known = true;
    if (rule->kind == RULE_REGISTER) {
        is_known = rule->source < REGISTERS;
        *value = walk->at.registers.of[rule->source % REGISTERS];
    }
    if (rule->kind < RULE_AT_EXPRESSION)
        *value += (uint64_t)(int64_t)rule->value;
    else
        is_known = expression_evaluate(
            (struct table_reader){&walk->unwinder->cache->tables, table,
                                  table->base + (uint64_t)(int64_t)rule->value, UINT64_MAX},
            &walk->at.registers, walk->copy, value);
    bool is_saved = rule->kind == RULE_AT_OFFSET || rule->kind == RULE_AT_EXPRESSION;
    return is_known && (!is_saved || stack_copy_read(walk->copy, *value, value));
}

/* The CFA as it is if the frame pointer points at where the function has saved the one before. */
static bool cfa_by_pointer(const struct walk *walk, const struct frame_rules *rules, uint64_t *cfa)
{
    for (const struct rule *rule = rules->rules; rule < rules->rules + rules->count; rule++) {
        if (rule->target == REGISTER_FP && rule->kind == RULE_AT_OFFSET) {
            *cfa = walk->at.registers.of[REGISTER_FP] - (uint64_t)(int64_t)rule->value;
            return true;
        }
    }
    return false;
}

bool walk_find_cfa(const struct walk *walk, const struct unwind_frame *frame,
                   const struct cached_rules *cached, uint64_t *cfa)
{
    const struct rule *rule = &cached->rules.cfa;
    *cfa = 0;
    /* On arm64 a frame pointer tells nothing of the stack pointer. */
    if (HAS_LINK_REGISTER && walk->at.source == FROM_POINTER &&
        cfa_by_pointer(walk, &cached->rules, cfa))
        return true;
    return (rule->kind != RULE_REGISTER || rule->source != REGISTER_FP ||
            walk->at.registers.of[REGISTER_FP]) &&
           follow(walk, table_of(frame, cached), rule, cfa);
}

bool walk_has_frame_pointer(const struct walk *walk, const struct unwind_frame *frame,
                            const struct cached_rules *cached)
{
    uint64_t cfa, pointed;
    return cached->kind == RULES_NONE ||
           (cached->kind != RULES_OF_SIGNAL && walk_find_cfa(walk, frame, cached, &cfa) &&
            cfa_by_pointer(walk, &cached->rules, &pointed) && pointed == cfa);
}

static bool is_outermost(const struct frame_rules *rules)
{
    for (const struct rule *rule = rules->rules; rule < rules->rules + rules->count; rule++) {
        if (rule->target == rules->return_register)
            return rule->kind == RULE_UNDEFINED;
    }
    return false;
}

enum step walk_step_from_cfa(struct walk *walk, const struct unwind_frame *frame,
                             const struct cached_rules *cached, uint64_t cfa)
{
    const struct frame_rules *rules = &cached->rules;
    struct registers caller = walk->at.registers;
    bool is_interrupted = walk->at.source == FROM_INTERRUPT;
    /* Only code that was interrupted can still have its return address in a register. */
    bool has_return = HAS_LINK_REGISTER && is_interrupted;
    caller.of[REGISTER_SP] = cfa;
    for (const struct rule *rule = rules->rules; rule < rules->rules + rules->count; rule++) {
        uint64_t value = cfa;
        /* What an epilogue has popped lies below the copy, and is back in its register. */
        bool is_known =
            rule->kind != RULE_UNDEFINED && follow(walk, table_of(frame, cached), rule, &value);
        if (is_known)
            caller.of[rule->target] = value;
        if (rule->target == rules->return_register)
            has_return = is_known || (has_return && value < walk->copy->address);
    }
    caller.of[REGISTER_PC] = without_signature(caller.of[rules->return_register]);
    /* A handler's stack may lie above the one that was interrupted. */
    if (!has_return ||
        (!rules->is_signal_frame &&
         caller.of[REGISTER_SP] < walk->at.registers.of[REGISTER_SP] + !is_interrupted))
        return STEP_FAILED;
    walk->at.registers = caller;
    walk->at.source = rules->is_signal_frame          ? FROM_INTERRUPT
                      : cached->kind == RULES_OF_CODE ? FROM_CODE
                                                      : FROM_TABLE;
    return caller.of[REGISTER_PC] ? STEP_TAKEN : STEP_AT_NULL;
}

static enum step step_over_signal(struct walk *walk)
{
    uint64_t words[REGISTERS],
        first = walk->at.registers.of[REGISTER_SP] + CONTEXT_ON_STACK + REGISTERS_IN_CONTEXT;
    if (!stack_copy_read_all(walk->copy, first, words, REGISTERS))
        return STEP_FAILED;
    walk->at = (struct walk_position){registers_of_context(words), FROM_INTERRUPT};
    return STEP_TAKEN;
}

/* makecontext returns to the start of a function, and boost.context into code without a table. But
 * Go interrupts such code with a call that it makes up, so there only a table is believed. */
bool walk_is_fiber_start(const struct unwinder *unwinder, struct unwind_frame *frame,
                         bool is_from_table)
{
    const struct table_cache *tables = &unwinder->cache->tables;
    uint64_t address = frame->address + 1 - frame->module.bias;
    struct frame_entry entry;
    if (call_site_exists(tables, frame->module.table, address) ||
        !(eh_frame_find(tables, frame->module.table, address, &entry) ? entry.start == address
                                                                      : is_from_table))
        return false;
    frame->function = ++frame->address;
    return true;
}

static enum step step_by_code(struct walk *walk, const struct unwind_frame *frame,
                              const struct cached_rules *cached)
{
    struct walk next = *walk;
    uint64_t cfa;
    /* A frame pointer does not tell what the callee has popped, and so not the sp. */
    if (walk->at.source == FROM_POINTER || !walk_find_cfa(walk, frame, cached, &cfa) ||
        walk_step_from_cfa(&next, frame, cached, cfa) != STEP_TAKEN ||
        walk_reach(&next, frame->address) < REACH_MAYBE)
        return STEP_FAILED;
    *walk = next;
    return STEP_TAKEN;
}

enum step walk_step(struct walk *walk, struct unwind_frame *frame,
                    const struct cached_rules *cached)
{
    uint64_t address = frame->address - frame->module.bias, cfa;
    uint64_t entry_point = frame->module.table->entry_point;
    bool is_in_call = walk->at.source != FROM_INTERRUPT;
    if (cached->kind == RULES_OF_SIGNAL)
        return step_over_signal(walk);
    if (is_in_call && address + 1 == cached->rules.end && !cached->rules.is_signal_frame &&
        walk_is_fiber_start(walk->unwinder, frame, walk->at.source == FROM_TABLE))
        return STEP_AT_FIBER_START;
    if (rules_are_of_table(cached))
        return is_outermost(&cached->rules) ? STEP_AT_THREAD_START
               : walk_find_cfa(walk, frame, cached, &cfa)
                   ? walk_step_from_cfa(walk, frame, cached, cfa)
                   : STEP_FAILED;
    if (is_in_call && entry_point && address - entry_point < ENTRY_CODE_BYTES)
        return STEP_AT_THREAD_START;
    return cached->kind == RULES_OF_CODE ? step_by_code(walk, frame, cached) : STEP_FAILED;
}

/* A pointer to any function looks like the start of a fiber. But the code that a fiber returns to
 * makes no frame before it calls, or leaves the stack. */
static bool ends_fiber(const struct walk *walk, struct unwind_frame *frame)
{
    if (!walk_is_fiber_start(walk->unwinder, frame, walk->at.source == FROM_TABLE))
        return false;
    uint64_t address = frame->address - frame->module.bias;
    struct table_reader code = {&walk->unwinder->cache->tables, frame->module.table, address,
                                address + FIBER_END_BYTES};
    struct instruction next;
    while (instruction_decode(&code, &next)) {
        if (next.kind != INSTRUCTION_OTHER && next.kind != INSTRUCTION_NOP)
            return next.kind == INSTRUCTION_CALL || next.kind == INSTRUCTION_SET_SP;
    }
    return false;
}

enum reach walk_reach(const struct walk *walk, uint64_t callee)
{
    struct unwind_frame frame;
    enum reach reach = call_site_reach(walk->unwinder, walk->at.registers.of[REGISTER_PC], callee);
    const struct cached_rules *cached = reach == REACH_NO_CALL ? walk_locate(walk, &frame) : NULL;
    return cached && (cached->kind == RULES_OF_SIGNAL || ends_fiber(walk, &frame)) ? REACH_MAYBE
                                                                                   : reach;
}

enum step walk_step_from_leaf(struct walk *walk)
{
    uint64_t *of = walk->at.registers.of;
    if (!HAS_LINK_REGISTER && !stack_copy_read(walk->copy, of[REGISTER_SP], &of[REGISTER_RETURN]))
        return STEP_FAILED;
    of[REGISTER_SP] += HAS_LINK_REGISTER ? 0 : sizeof *of;
    of[REGISTER_PC] = without_signature(of[REGISTER_RETURN]);
    walk->at.source = FROM_CODE;
    return STEP_TAKEN;
}

/* A function that keeps no frame pointer leaves that of an outer one, which would skip callers. */
enum step walk_step_by_pointer(struct walk *walk, const struct unwind_frame *frame)
{
    uint64_t *of = walk->at.registers.of, link = of[REGISTER_FP], outer, return_address;
    if (!link && walk->at.source == FROM_POINTER)
        return STEP_AT_NULL;
    if (link < of[REGISTER_SP] || !stack_copy_read(walk->copy, link, &outer) ||
        !stack_copy_read(walk->copy, link + sizeof link, &return_address))
        return STEP_FAILED;
    return_address = without_signature(return_address);
    if (walk->at.source != FROM_POINTER &&
        call_site_reach(walk->unwinder, return_address, frame->address) == REACH_NEVER)
        return STEP_FAILED;
    of[REGISTER_FP] = outer;
    of[REGISTER_SP] = link + 2 * sizeof link;
    of[REGISTER_PC] = return_address;
    walk->at.source = FROM_POINTER;
    return STEP_TAKEN;
}
