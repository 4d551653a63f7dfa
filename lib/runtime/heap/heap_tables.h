/* The sampled blocks that are in use, and the samples that wait for the collector. Callers: the
 * threads that allocate, and the collector. Nobody takes a lock. */
#pragma once

#include "core/format/limits.h"
#include "core/format/parse_value.h"
#include "core/format/process_info.h"
#include "core/unwind/registers.h"
#include "heap/link.h"

/* One cache line of addresses. */
#define BUCKET_BLOCKS 8
/* A draft takes as many units as its stack needs, and is known by the first. */
#define DRAFT_UNIT_BYTES KIB
#define MOST_DRAFT_UNITS 4096
#define DRAFT_STACK_BYTES (28 * KIB)

/* Large blocks have an interval of their own, so that they cannot make the others' samples rare. */
enum block_size { SMALL, LARGE, SIZES };

static inline enum block_size size_of_block(uint64_t bytes)
{
    return bytes < HEAP_USUAL_INTERVAL ? SMALL : LARGE;
}

/* In the place of an address. */
enum { ENTRY_EMPTY, ENTRY_HELD };

/* An entry's ticket has the block's size, and below that its owner: at first a draft, and then the
 * collector's record. A free leaves 0. So the entry is free at once, and the collector learns of
 * that from a ticket which is no longer the owner's. */
#define TICKET_OWNER_BITS 24
#define TICKET_FIRST_DRAFT 1
#define TICKET_FIRST_RECORD (TICKET_FIRST_DRAFT + MOST_DRAFT_UNITS)

static inline uint64_t ticket_of(uint64_t bytes, uint32_t owner)
{
    return min_u64(bytes, UINT64_MAX >> TICKET_OWNER_BITS) << TICKET_OWNER_BITS | owner;
}

static inline uint32_t ticket_owner(uint64_t ticket)
{
    return ticket % (1 << TICKET_OWNER_BITS);
}

/* What a block has added to `heap`. Only the collector uses these. */
struct heap_record {
    double blocks; /* that it stands for */
    uint64_t bytes;
    uint32_t entry; /* while it is unused, the next such record plus one */
    uint32_t node, count, interval;
};

enum draft_state {
    DRAFT_NONE,
    DRAFT_MARKED, /* its thread's ring has a mark, at which the drain fills in the scopes */
    DRAFT_READY
};

struct heap_draft {
    uint32_t entry; /* or HEAP_NO_ENTRY if there was no room */
    uint32_t units, mark, tid, scope_count;
    uint64_t bytes, interval, ns;
    char label[LABEL_BYTES];
    struct registers registers;
    uint64_t stack_bytes;
    uint32_t scopes[MAX_DEPTH];
    uint64_t stack[];
};

struct heap_tables {
    uint32_t bucket_mask, record_count, draft_units;
    uintptr_t *addresses;
    uint64_t *tickets;
    struct heap_record *records;
    uint64_t *changed; /* a bit for each record whose block has been freed or resized */
    char *drafts;
    size_t bytes;
    uint64_t large_interval;
    bool is_idle; /* the collector has had no sample of late, and wants to hear of the next */

    _Alignas(64) uint32_t used_units[SIZES], serial;
    int64_t growth_bytes;    /* about what the heap has grown by since the collector last came */
    uint64_t unplaced_bytes; /* about what samples stand for that found no draft */
    uint64_t claimed_units[MOST_DRAFT_UNITS / 64];
    uint8_t draft_states[MOST_DRAFT_UNITS];
};

static inline struct heap_draft *heap_draft_at(const struct heap_tables *tables, uint32_t index)
{
    return (struct heap_draft *)(tables->drafts + (size_t)index * DRAFT_UNIT_BYTES);
}

/* NULL until they have been offered, and until sampling has first been on. */
extern struct heap_hooks *heap_offered;
extern struct heap_tables *heap_tables;
