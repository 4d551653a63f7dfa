/* Finds where a function without a symbol starts. Callers: the symbolizer. */
#pragma once

#include "core/unwind/table_reader.h"

/* 0 if that is not known. */
uint64_t function_start(const struct table_cache *cache, const struct unwind_table *table,
                        uint64_t address);

/* The earliest that the table allows: that of the entry with the address, or the end of the last.
 */
uint64_t function_start_by_table(const struct table_cache *cache, const struct unwind_table *table,
                                 uint64_t address);
