#include "core/unwind/call_site.h"

#include "core/unwind/eh_frame.h"
#include "core/unwind/instruction.h"

/* Past these a call counts as one that may lead anywhere. */
#define MOST_TARGETS 8
#define MOST_INSTRUCTIONS 512
/* Without a table, code that follows this closely may be of the same function. */
#define NEAR_BYTES (4 * KIB)

struct search {
    const struct unwinder *unwinder;
    uint64_t callee;
    uint32_t count, fuel;
    struct target_code {
        uint64_t start, end; /* the second is 0 until it has been looked at */
    } targets[MOST_TARGETS];
    enum reach reach;
    bool may_change; /* the call itself goes through a slot, which might be a variable */
};

static void note(struct search *search, enum reach reach)
{
    search->reach = reach > search->reach ? reach : search->reach;
}

static void add_target(struct search *search, const struct instruction *jump, uint64_t bias)
{
    const struct unwinder *unwinder = search->unwinder;
    uint64_t address = jump->value + bias;
    bool is_known =
        jump->target == TARGET_DIRECT || (jump->target == TARGET_IN_SLOT && unwinder->peek &&
                                          unwinder->peek(unwinder->context, address, &address));
    for (uint32_t i = 0; is_known && i < search->count; i++) {
        const struct target_code *seen = &search->targets[i];
        if (address == seen->start || (seen->start < address && address < seen->end))
            return;
    }
    if (is_known && search->count < MOST_TARGETS)
        search->targets[search->count++] = (struct target_code){address};
    else
        note(search, REACH_MAYBE);
}

/* Notes where the code jumps to, up to a return or a jump that none of its own branches leads past.
 * So of a PLT only one stub counts, and assembly may run on past `end` into the next function. */
static void sweep(struct search *search, struct table_reader *code, uint64_t end, uint64_t bias)
{
    struct instruction next;
    uint64_t start = code->at, furthest = start;
    while (search->fuel && instruction_decode(code, &next)) {
        search->fuel--;
        bool is_jump = next.kind == INSTRUCTION_JUMP || next.kind == INSTRUCTION_BRANCH;
        if (is_jump && next.target == TARGET_DIRECT && start <= next.value && next.value < end)
            furthest = max_u64(furthest, next.value);
        else if (is_jump)
            add_target(search, &next, bias);
        if (code->at > furthest &&
            (instruction_ends_flow(&next) || (next.kind == INSTRUCTION_CALL && code->at == end)))
            return;
    }
    note(search, REACH_MAYBE);
}

static void visit(struct search *search, struct target_code *target)
{
    const struct table_cache *cache = &search->unwinder->cache->tables;
    struct unwind_module module;
    struct frame_entry entry;
    if (!search->unwinder->find(search->unwinder->context, target->start, &module)) {
        note(search, REACH_MAYBE);
        return;
    }
    struct table_reader code = {cache, module.table, target->start - module.bias, UINT64_MAX};
    bool has_entry = eh_frame_find(cache, module.table, code.at, &entry);
    uint64_t start = has_entry ? entry.start : code.at, callee = search->callee - module.bias,
             end = has_entry ? entry.end : start + NEAR_BYTES;
    if (start <= callee && callee < end) {
        note(search, has_entry ? REACH_SURELY : REACH_MAYBE);
        return;
    }
    sweep(search, &code, end, module.bias);
    target->end = code.at + module.bias;
    note(search, start <= callee && callee < code.at ? REACH_MAYBE : REACH_NEVER);
}

/* Code cannot be decoded backwards, so each length is tried. */
static bool is_call(struct table_reader code, uint64_t bytes, struct instruction *call)
{
    code.at = code.end - bytes;
    return instruction_decode(&code, call) && call->kind == INSTRUCTION_CALL && code.at == code.end;
}

bool call_site_exists(const struct table_cache *cache, const struct unwind_table *table,
                      uint64_t return_address)
{
    struct table_reader code = {cache, table, return_address - 1, return_address};
    struct instruction call;
    for (uint64_t bytes = LEAST_CALL_BYTES; bytes <= MOST_CALL_BYTES; bytes++) {
        if (is_call(code, bytes, &call))
            return true;
    }
    table_unsigned(&code, 1);
    return code.has_failed;
}

static void search_from(struct search *search, struct unwind_module module, uint64_t return_address)
{
    struct table_reader code = {&search->unwinder->cache->tables, module.table,
                                .end = return_address - module.bias};
    struct instruction call;
    if (!call_site_exists(code.cache, code.table, code.end))
        return;
    for (uint64_t bytes = LEAST_CALL_BYTES; bytes <= MOST_CALL_BYTES; bytes++) {
        if (!is_call(code, bytes, &call))
            continue;
        search->may_change |= call.target == TARGET_IN_SLOT;
        add_target(search, &call, module.bias);
    }
    note(search, search->count ? REACH_NEVER : REACH_MAYBE);
    for (uint32_t i = 0; i < search->count && search->reach != REACH_SURELY; i++)
        visit(search, &search->targets[i]);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

enum reach call_site_reach(const struct unwinder *unwinder, uint64_t return_address,
                           uint64_t callee)
{
    const uint64_t reach_mask = 3;
    struct unwind_module module;
    if (!unwinder->find(unwinder->context, return_address - 1, &module))
        return REACH_NO_CALL;
    uint64_t hash = mix(mix(module.table->key, return_address), callee) & ~reach_mask;
    uint64_t *cached = &unwinder->cache->calls[(hash >> 32) % CACHED_CALLS];
    if ((*cached & ~reach_mask) == hash)
        return (enum reach)(*cached & reach_mask);
    struct search search = {unwinder, callee, .fuel = MOST_INSTRUCTIONS};
    search_from(&search, module, return_address);
    if (!search.may_change)
        *cached = hash | search.reach;
    return search.reach;
}
