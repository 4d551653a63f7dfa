/* Reads a module's unwind tables, which are untrusted and may be unmapped at any time, through a
 * cache of blocks. Callers: the unwinder. */
#pragma once

#include "core/util/base.h"

#define TABLE_BLOCK_BYTES 512

/* A row of .eh_frame_hdr's sorted table: a function, and its entry in .eh_frame. */
struct table_entry {
    int32_t start, entry;
};

/* All addresses are those of the module's file. */
struct unwind_table {
    uint64_t key; /* not 0, and the same only for the same file */
    /* False if the bytes are not there. They never cross a page. */
    bool (*read)(const struct unwind_table *table, void *to, uint64_t address, size_t bytes);
    uint64_t base;                   /* of .eh_frame_hdr, or with `index` of .eh_frame; or 0 */
    const struct table_entry *index; /* for a module without that header */
    uint32_t index_count;
    uint64_t entry_point;
    /* The module's .debug_frame, or NULL. Its addresses are offsets in that section. */
    const struct unwind_table *debug_frame;
    bool is_debug_frame;
};

struct table_block {
    uint64_t key, address;
    unsigned char bytes[TABLE_BLOCK_BYTES];
};

/* All zero is an empty block. */
struct table_cache {
    struct table_block *blocks;
    uint32_t count;
};

/* Reading past `end`, or what is not there, gives zeros and sets `has_failed`. */
struct table_reader {
    const struct table_cache *cache;
    const struct unwind_table *table;
    uint64_t at, end;
    bool has_failed;
    const struct table_block *block;
};

static inline bool table_has_more(const struct table_reader *reader)
{
    return reader->at < reader->end && !reader->has_failed;
}

/* Little-endian, of up to 8 bytes. */
uint64_t table_unsigned(struct table_reader *reader, size_t bytes);
int64_t table_signed(struct table_reader *reader, size_t bytes);

uint64_t table_uleb(struct table_reader *reader);
int64_t table_sleb(struct table_reader *reader);

/* In one of the DW_EH_PE encodings. An indirect one is not followed. */
uint64_t table_pointer(struct table_reader *reader, uint8_t encoding);
