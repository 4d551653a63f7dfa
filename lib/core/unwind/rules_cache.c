#include "core/unwind/rules_cache.h"

#define CACHE_LINE_BYTES 64

/* The code that a signal handler returns to: it asks for rt_sigreturn. */
#if defined(__x86_64__)
#define SIGRETURN_CODE UINT64_C(0x0f0000000fc0c748)
#define SIGRETURN_BYTES 9
#else
#define SIGRETURN_CODE UINT64_C(0xd4000001d2801168)
#define SIGRETURN_BYTES 8
#endif

struct unwind_cache unwind_cache_make(void *memory, size_t bytes)
{
    bytes = excess_u64(bytes, CACHED_CALLS * sizeof(uint64_t));
    uint32_t blocks = (uint32_t)(bytes / 3 / sizeof(struct table_block));
    struct table_block *first = memory;
    return (struct unwind_cache){{first, blocks},
                                 (struct cached_rules *)(first + blocks),
                                 (uint32_t)(bytes / 3 / sizeof(struct cached_rules)) * 2,
                                 (uint64_t *)memory + bytes / sizeof(uint64_t)};
}

static bool is_sigreturn(const struct table_cache *tables, const struct unwind_table *table,
                         uint64_t address)
{
    struct table_reader code = {tables, table, address, UINT64_MAX};
    return table_unsigned(&code, 8) == SIGRETURN_CODE;
}

static void work_out(const struct table_cache *tables, const struct unwind_table *table,
                     uint64_t address, bool is_in_call, struct cached_rules *cached)
{
    struct frame_entry entry;
    *cached = (struct cached_rules){table->key};
    bool is_found = eh_frame_find(tables, table, address, &entry) &&
                    frame_rules_at(entry, address, &cached->rules);
    /* musl has no table for the return from a handler, and arm64's vDSO only a part of one. While
     * the kernel is at work on it, the pc is past the end of any. */
    if (((!is_found || cached->rules.is_signal_frame) &&
         is_sigreturn(tables, table, address + 1)) ||
        (!is_found && is_sigreturn(tables, table, address - SIGRETURN_BYTES)))
        cached->kind = RULES_OF_SIGNAL;
    else if (is_found)
        cached->kind = entry.own.table == table ? RULES_OF_EH_FRAME : RULES_OF_DEBUG_FRAME;
    else if (code_rules_trace(
                 (struct table_reader){tables, table, address + is_in_call, UINT64_MAX}, is_in_call,
                 &cached->rules))
        cached->kind = RULES_OF_CODE;
    if (!rules_are_of_table(cached) || cached->rules.is_signal_frame) {
        cached->rules.start = cached->rules.function = address;
        cached->rules.end = address + 1;
    }
}

/* Each line of code has two places, and the newer rules are in the first. */
struct cached_rules *rules_cache_find(const struct unwind_cache *cache,
                                      const struct unwind_table *table, uint64_t address,
                                      bool is_in_call)
{
    uint64_t hash = (table->key + address / CACHE_LINE_BYTES) * UINT64_C(0x9e3779b97f4a7c15);
    struct cached_rules *pair = &cache->rules[((hash >> 32) * cache->count >> 32) & ~UINT64_C(1)];
    for (struct cached_rules *at = pair; at < pair + 2; at++) {
        if (at->key == table->key && at->rules.start <= address && address < at->rules.end)
            return at;
    }
    pair[1] = pair[0];
    work_out(&cache->tables, table, address, is_in_call, pair);
    return pair;
}
