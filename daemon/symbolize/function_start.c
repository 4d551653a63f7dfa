#include "symbolize/function_start.h"

#include "core/unwind/eh_frame.h"
#include "core/unwind/instruction.h"

/* A long gap is decoded from one or two such steps before the address. */
#define GAP_STEP_BYTES (32 * (uint64_t)KIB)

/* Assembly without a table lies in a gap between functions that have one. A function in there ends
 * with a return or a jump that none of its own branches leads past. Decoding that
 * begins elsewhere than `has_ended` says finds its way within a few instructions. */
static uint64_t start_in_gap(struct table_reader code, uint64_t address, bool has_ended)
{
    uint64_t start = 0, furthest = 0;
    struct instruction next;
    while (code.at <= address) {
        uint64_t at = code.at;
        if (!instruction_decode(&code, &next)) {
            code = (struct table_reader){code.cache, code.table, at + 1, UINT64_MAX};
            start = 0;
            has_ended = false;
            continue;
        }
        if (has_ended && (next.kind == INSTRUCTION_NOP || next.kind == INSTRUCTION_STOP))
            continue;
        start = has_ended ? at : start;
        if ((next.kind == INSTRUCTION_JUMP || next.kind == INSTRUCTION_BRANCH) &&
            next.target == TARGET_DIRECT && next.value - code.at < GAP_STEP_BYTES)
            furthest = max_u64(furthest, next.value);
        has_ended = instruction_ends_flow(&next) && code.at > furthest;
    }
    return start;
}

uint64_t function_start(const struct table_cache *cache, const struct unwind_table *table,
                        uint64_t address)
{
    struct frame_entry entry;
    if (eh_frame_find(cache, table, address, &entry))
        return entry.start;
    if (!eh_frame_find_before(cache, table, address, &entry))
        return 0;
    uint64_t from = max_u64(entry.end, excess_u64(address, GAP_STEP_BYTES) & ~(GAP_STEP_BYTES - 1));
    return start_in_gap((struct table_reader){cache, table, from, UINT64_MAX}, address,
                        from == entry.end);
}

uint64_t function_start_by_table(const struct table_cache *cache, const struct unwind_table *table,
                                 uint64_t address)
{
    struct frame_entry entry;
    return eh_frame_find(cache, table, address, &entry)          ? entry.start
           : eh_frame_find_before(cache, table, address, &entry) ? entry.end
                                                                 : 0;
}
