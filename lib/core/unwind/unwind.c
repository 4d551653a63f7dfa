#include "core/unwind/unwind.h"

#include "core/unwind/expression.h"

/* The loader's entry code has no table, and calls constructors within this many bytes. */
#define ENTRY_CODE_BYTES 96
#define CACHE_LINE_BYTES 64

/* The code that a signal handler returns to: it asks for rt_sigreturn. */
#if defined(__x86_64__)
#define SIGRETURN_CODE UINT64_C(0x0f0000000fc0c748)
#define SIGRETURN_BYTES 9
#define HAS_LINK_REGISTER false
#else
#define SIGRETURN_CODE UINT64_C(0xd4000001d2801168)
#define SIGRETURN_BYTES 8
#define HAS_LINK_REGISTER true
#endif

enum step { STEP_FAILED, STEP_TAKEN, STEP_AT_START };

struct walk {
    const struct unwinder *unwinder;
    const struct stack_copy *copy;
    struct registers registers;
    bool is_interrupted;  /* the pc is no return address */
    bool came_by_pointer; /* the last step followed a frame pointer */
    bool guesses_leaf;    /* interrupted code without a table is taken to have no frame */
    bool has_guessed;
};

struct unwind_cache unwind_cache_make(void *memory, size_t bytes)
{
    uint32_t blocks = (uint32_t)(bytes / 3 / sizeof(struct table_block));
    struct table_block *first = memory;
    return (struct unwind_cache){{first, blocks},
                                 (struct cached_rules *)(first + blocks),
                                 (uint32_t)(bytes / 3 / sizeof(struct cached_rules)) * 2};
}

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

static bool is_sigreturn(const struct table_cache *tables, const struct unwind_table *table,
                         uint64_t address)
{
    struct table_reader code = {tables, table, address, UINT64_MAX};
    return table_unsigned(&code, 8) == SIGRETURN_CODE;
}

static void work_out(const struct table_cache *tables, const struct unwind_table *table,
                     uint64_t address, struct cached_rules *cached)
{
    struct frame_entry entry;
    bool is_found = eh_frame_find(tables, table, address, &entry) &&
                    frame_rules_at(entry, address, &cached->rules);
    cached->key = table->key;
    cached->kind = is_found ? RULES_FOUND : RULES_NONE;
    /* musl has no table for the return from a handler, and arm64's vDSO only a part of one. While
     * the kernel is at work on it, the pc is past the end of any. */
    if (((!is_found || cached->rules.is_signal_frame) &&
         is_sigreturn(tables, table, address + 1)) ||
        (!is_found && is_sigreturn(tables, table, address - SIGRETURN_BYTES)))
        cached->kind = RULES_OF_SIGNAL;
    if (cached->kind != RULES_FOUND || cached->rules.is_signal_frame) {
        cached->rules.start = cached->rules.function = address;
        cached->rules.end = address + 1;
    }
}

/* Each line of code has two places, and the newer rules are in the first. */
static const struct cached_rules *rules_at(const struct unwind_cache *cache,
                                           const struct unwind_table *table, uint64_t address)
{
    uint64_t hash = (table->key + address / CACHE_LINE_BYTES) * UINT64_C(0x9e3779b97f4a7c15);
    struct cached_rules *pair = &cache->rules[((hash >> 32) * cache->count >> 32) & ~UINT64_C(1)];
    for (const struct cached_rules *at = pair; at < pair + 2; at++) {
        if (at->key == table->key && at->rules.start <= address && address < at->rules.end)
            return at;
    }
    pair[1] = pair[0];
    work_out(&cache->tables, table, address, pair);
    return pair;
}

/* `*value` is the CFA before, and the register's value after. */
static bool follow(const struct walk *walk, const struct unwind_table *table,
                   const struct rule *rule, uint64_t *value)
{
    bool is_known = true;
    if (rule->kind == RULE_REGISTER) {
        is_known = rule->source < REGISTERS;
        *value = walk->registers.of[rule->source % REGISTERS];
    }
    if (rule->kind < RULE_AT_EXPRESSION)
        *value += (uint64_t)(int64_t)rule->value;
    else
        is_known = expression_evaluate(
            (struct table_reader){&walk->unwinder->cache->tables, table,
                                  table->base + (uint64_t)(int64_t)rule->value, UINT64_MAX},
            &walk->registers, walk->copy, value);
    bool is_saved = rule->kind == RULE_AT_OFFSET || rule->kind == RULE_AT_EXPRESSION;
    return is_known && (!is_saved || stack_copy_read(walk->copy, *value, value));
}

static bool find_cfa(const struct walk *walk, const struct unwind_table *table,
                     const struct frame_rules *rules, uint64_t *cfa)
{
    /* On arm64 a frame pointer tells nothing of the stack pointer, but leads to where this function
     * has saved the next one. */
    for (uint32_t i = 0; HAS_LINK_REGISTER && walk->came_by_pointer && i < rules->count; i++) {
        if (rules->rules[i].target == REGISTER_FP && rules->rules[i].kind == RULE_AT_OFFSET) {
            *cfa = walk->registers.of[REGISTER_FP] - (uint64_t)(int64_t)rules->rules[i].value;
            return true;
        }
    }
    return follow(walk, table, &rules->cfa, cfa);
}

static enum step step_by_rules(struct walk *walk, const struct unwind_table *table,
                               const struct frame_rules *rules)
{
    struct registers caller = walk->registers;
    uint64_t cfa = 0;
    bool has_cfa = find_cfa(walk, table, rules, &cfa);
    /* Only code that was interrupted can still have its return address in a register. */
    bool has_return = HAS_LINK_REGISTER && walk->is_interrupted;
    caller.of[REGISTER_SP] = cfa;
    for (const struct rule *rule = rules->rules; rule < rules->rules + rules->count; rule++) {
        uint64_t value = cfa;
        if (rule->target == rules->return_register && rule->kind == RULE_UNDEFINED)
            return STEP_AT_START;
        /* What an epilogue has popped lies below the copy, and is back in its register. */
        bool is_known = rule->kind != RULE_UNDEFINED && follow(walk, table, rule, &value);
        if (is_known)
            caller.of[rule->target] = value;
        if (rule->target == rules->return_register)
            has_return = is_known || (has_return && value < walk->copy->address);
    }
    caller.of[REGISTER_PC] = without_signature(caller.of[rules->return_register]);
    uint64_t least_sp = walk->registers.of[REGISTER_SP] + !walk->is_interrupted;
    if (!has_cfa || !has_return || caller.of[REGISTER_SP] < least_sp)
        return STEP_FAILED;
    walk->registers = caller;
    walk->is_interrupted = rules->is_signal_frame;
    walk->came_by_pointer = false;
    return caller.of[REGISTER_PC] ? STEP_TAKEN : STEP_AT_START;
}

static enum step step_over_signal(struct walk *walk)
{
    uint64_t words[REGISTERS],
        first = walk->registers.of[REGISTER_SP] + CONTEXT_ON_STACK + REGISTERS_IN_CONTEXT;
    for (size_t i = 0; i < REGISTERS; i++) {
        if (!stack_copy_read(walk->copy, first + i * sizeof *words, &words[i]))
            return STEP_FAILED;
    }
    walk->registers = registers_of_context(words);
    walk->is_interrupted = true;
    walk->came_by_pointer = false;
    return STEP_TAKEN;
}

/* As in a PLT, or in a short piece of assembly. The guess stands only if the stack is then whole.
 */
static enum step step_from_leaf(struct walk *walk)
{
    uint64_t *of = walk->registers.of;
    walk->has_guessed = true;
    walk->is_interrupted = false;
    if (!HAS_LINK_REGISTER && !stack_copy_read(walk->copy, of[REGISTER_SP], &of[REGISTER_RETURN]))
        return STEP_FAILED;
    of[REGISTER_SP] += HAS_LINK_REGISTER ? 0 : sizeof *of;
    of[REGISTER_PC] = without_signature(of[REGISTER_RETURN]);
    return STEP_TAKEN;
}

static enum step step_by_pointer(struct walk *walk)
{
    uint64_t *of = walk->registers.of, frame = of[REGISTER_FP], return_address;
    if (!frame && walk->came_by_pointer)
        return STEP_AT_START;
    if (frame < of[REGISTER_SP] || !stack_copy_read(walk->copy, frame, &of[REGISTER_FP]) ||
        !stack_copy_read(walk->copy, frame + sizeof frame, &return_address))
        return STEP_FAILED;
    of[REGISTER_SP] = frame + 2 * sizeof frame;
    of[REGISTER_PC] = without_signature(return_address);
    walk->is_interrupted = false;
    walk->came_by_pointer = true;
    return STEP_TAKEN;
}

static enum step take_frame(struct walk *walk, struct unwind_stack *stack)
{
    /* A return address may be the first of the next function. */
    uint64_t address = walk->registers.of[REGISTER_PC] - !walk->is_interrupted;
    struct unwind_frame *frame = &stack->frames[stack->count];
    *frame = (struct unwind_frame){address, address};
    if (!walk->unwinder->find(walk->unwinder->context, address, &frame->module)) {
        stack->count += !stack->count;
        return STEP_FAILED;
    }
    stack->count++;
    const struct unwind_table *table = frame->module.table;
    address -= frame->module.bias;
    const struct cached_rules *cached = rules_at(walk->unwinder->cache, table, address);
    frame->function = cached->rules.function + frame->module.bias;
    if (cached->kind == RULES_FOUND)
        return step_by_rules(walk, table, &cached->rules);
    if (cached->kind == RULES_OF_SIGNAL)
        return step_over_signal(walk);
    /* There a stale return address would pass for the caller, since frame pointers lead on. */
    if (walk->has_guessed && stack->count == 2 && (HAS_LINK_REGISTER || !table->base))
        return STEP_FAILED;
    if (table->entry_point && address - table->entry_point < ENTRY_CODE_BYTES && stack->count > 1)
        return STEP_AT_START;
    return walk->is_interrupted && walk->guesses_leaf ? step_from_leaf(walk)
                                                      : step_by_pointer(walk);
}

void unwind(const struct unwinder *unwinder, const struct registers *untrusted_registers,
            const struct stack_copy *untrusted_copy, struct unwind_stack *stack)
{
    for (bool guesses_leaf = true;; guesses_leaf = false) {
        struct walk walk = {unwinder, untrusted_copy, *untrusted_registers, .is_interrupted = true,
                            .guesses_leaf = guesses_leaf};
        enum step step = STEP_TAKEN;
        for (stack->count = 0; step == STEP_TAKEN && stack->count < MAX_STACK_FRAMES;)
            step = take_frame(&walk, stack);
        stack->is_whole = step == STEP_AT_START;
        if (stack->is_whole || !walk.has_guessed)
            return;
    }
}
