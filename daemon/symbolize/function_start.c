#include "symbolize/function_start.h"

#include "core/unwind/eh_frame.h"
#include "core/unwind/instruction.h"

#define MOST_GAP_BYTES (64 * KIB)

/* Assembly without a table lies in a gap between functions that have one. A function in there ends
 * with a return or a jump that none of its own branches leads past. */
static uint64_t start_in_gap(struct table_reader code, uint64_t address)
{
    uint64_t start = 0, furthest = 0;
    struct instruction next;
    for (bool has_ended = true; code.at <= address;) {
        uint64_t at = code.at;
        if (!instruction_decode(&code, &next))
            return 0;
        if (has_ended && (next.kind == INSTRUCTION_NOP || next.kind == INSTRUCTION_STOP))
            continue;
        start = has_ended ? at : start;
        if ((next.kind == INSTRUCTION_JUMP || next.kind == INSTRUCTION_BRANCH) &&
            next.target == TARGET_DIRECT && next.value - code.at < MOST_GAP_BYTES)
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
    return eh_frame_find_before(cache, table, address, &entry) &&
                   address - entry.end < MOST_GAP_BYTES
               ? start_in_gap((struct table_reader){cache, table, entry.end, UINT64_MAX}, address)
               : 0;
}
