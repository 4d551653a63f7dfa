/* Finds a function's entry in .eh_frame, or else in .debug_frame: its bounds, and its call frame
 * instructions. Callers: the unwinder, and the symbolizer for the bounds. */
#pragma once

#include "core/unwind/table_reader.h"

/* An FDE, with what its CIE adds. */
struct frame_entry {
    uint64_t start, end;
    struct table_reader common, own; /* the CIE's instructions, and the FDE's */
    uint64_t code_factor, return_register;
    int64_t data_factor;
    uint8_t encoding;
    bool is_signal_frame;
};

/* False if no function holds the address. */
bool eh_frame_find(const struct table_cache *cache, const struct unwind_table *table,
                   uint64_t address, struct frame_entry *entry);

/* The last entry of .eh_frame that starts at the address or before. */
bool eh_frame_find_before(const struct table_cache *cache, const struct unwind_table *table,
                          uint64_t address, struct frame_entry *entry);

/* Makes the table's `index` from the `bytes` of the section at its `base`, and gives the count. */
uint32_t eh_frame_index(const struct table_cache *cache, const struct unwind_table *table,
                        uint64_t bytes, struct table_entry *index, uint32_t capacity);
