/* Finds the rules for an address, wherever they are to be had, and keeps them. Callers: the
 * unwinder, and the owners of caches. */
#pragma once

#include "core/unwind/unwinder.h"

/* Lays a cache out in at least 8 KiB of zeros. */
struct unwind_cache unwind_cache_make(void *memory, size_t bytes);

/* `address` is the file's. With `is_in_call` it is the last byte of a call. The entry lasts until
 * the next search. */
struct cached_rules *rules_cache_find(const struct unwind_cache *cache,
                                      const struct unwind_table *table, uint64_t address,
                                      bool is_in_call);

static inline bool rules_are_of_table(const struct cached_rules *cached)
{
    return cached->kind == RULES_OF_EH_FRAME || cached->kind == RULES_OF_DEBUG_FRAME;
}
