/* The sampled blocks that are in use, and the samples that wait for the collector. Callers: the
 * threads that allocate, and the collector. Nobody takes a lock. */
#pragma once

#include "core/format/limits.h"
#include "core/format/process_info.h"
#include "core/unwind/registers.h"
#include "heap/link.h"

/* One cache line of addresses. */
#define BUCKET_BLOCKS 8
#define MOST_DRAFTS 128
#define DRAFT_STACK_BYTES (28 * KIB)

/* In the place of an address. Only the collector makes a freed one empty. */
enum { BLOCK_EMPTY, BLOCK_FILLING, BLOCK_FREED };

enum block_state {
    BLOCK_DRAFTED, /* a draft has its stack */
    BLOCK_BARE,    /* there was none to be had */
    BLOCK_COUNTED
};

struct sampled_block {
    uint64_t bytes;                /* its size; once it is counted, all that it stands for */
    uint32_t interval;             /* once it is counted, how many blocks it stands for */
    uint32_t node : 30, state : 2; /* in the sample tree; no node is at an odd place */
};

enum draft_state {
    DRAFT_FREE,
    DRAFT_FILLING,
    DRAFT_MARKED, /* its thread's ring has a mark, at which the drain fills in the scopes */
    DRAFT_READY
};

struct heap_draft {
    uint32_t block; /* its index; or UINT32_MAX if there was no room */
    uint32_t serial, tid, scope_count;
    uint64_t bytes, interval, ns;
    char label[LABEL_BYTES];
    struct registers registers;
    uint64_t stack_bytes;
    uint32_t scopes[MAX_DEPTH];
    uint64_t stack[DRAFT_STACK_BYTES / sizeof(uint64_t)];
};

struct heap_tables {
    uint32_t bucket_mask, draft_count;
    uintptr_t *addresses;
    struct sampled_block *blocks;
    uint32_t *waiting_kib; /* about what each stands for, until it is freed or counted */
    uint64_t *changed;     /* a bit for each bucket that has a freed or a bare block */
    struct heap_draft *drafts;
    size_t bytes;
    bool is_idle; /* the collector has had no sample of late, and wants to hear of the next */

    _Alignas(64) uint8_t draft_states[MOST_DRAFTS];
    uint64_t all_waiting_kib;
    uint64_t unplaced_bytes; /* about what samples stand for that found no bucket and no draft */
};

static inline void heap_tables_end_wait(struct heap_tables *tables, uint32_t index)
{
    add_relaxed(&tables->all_waiting_kib,
                -(uint64_t)__atomic_exchange_n(&tables->waiting_kib[index], 0, __ATOMIC_RELAXED));
}

/* NULL until they have been offered, and until sampling has first been on. */
extern struct heap_hooks *heap_offered;
extern struct heap_tables *heap_tables;
