/* A thread's ring: a chain of chunks that go round through the segment's free list, so that memory
 * follows the threads that are busy now. The thread appends and the collector frees. */
#pragma once

#include "core/segment.h"

/* One record's room stays unused, so a position always lies inside its chunk. */
#define CHUNK_ROOM_BYTES (BLOCK_BYTES - (uint32_t)sizeof(struct record))
/* The end of each chunk is kept for the exits of calls that were let in. */
#define CHUNK_RESERVE_BYTES (24 * (uint32_t)sizeof(struct record))

static inline uint32_t ring_chunk_of(uint32_t position)
{
    return position & ~(BLOCK_BYTES - 1);
}

static inline struct slot *ring_slot(const struct segment *segment, uint32_t offset)
{
    return offset ? segment_at(segment, offset) : NULL;
}

/* Slots are never unlinked, so any thread may follow the list. */
static inline struct slot *ring_first_slot(const struct segment *segment)
{
    /* order(threads): acquire, so each slot's link is set. */
    return ring_slot(segment, load_acquire(&segment->header->threads));
}

static inline bool ring_is_live(const struct slot *slot)
{
    /* order(state): acquire, so we see the slot as its thread set it up. */
    return load_acquire(&slot->state) == SLOT_LIVE;
}

/* Of the thread, or of the one that last ran the fiber. */
static inline uint32_t ring_tid(const struct slot *slot)
{
    return slot->is_fiber ? load_relaxed(&slot->carrier) : slot->tid;
}

/* Lock-free. Gives a slot with an empty ring, or NULL. The caller fills in what it knows of the
 * thread, and then calls ring_go_live. */
struct slot *ring_claim(struct segment *segment);
void ring_go_live(struct segment *segment, struct slot *slot, struct clock_pair now);

/* Whether ring_claim is worth trying. */
bool ring_may_claim(const struct segment *segment);

/* Writer only. Ends the chunk at `position` and links `*next` to it, taking a chunk if that is 0.
 * False if the collector is too far behind. It may be repeated until the head has moved. */
bool ring_extend(struct segment *segment, uint32_t position, uint32_t *next);

/* Collector only: before and after a pass over every ring. The count of full chunks is settled as
 * a whole, so that it mends itself when a handler has jumped out of ring_extend. */
static inline uint32_t ring_begin_pass(const struct segment *segment)
{
    return load_relaxed(&segment->header->queued_chunks);
}

static inline void ring_end_pass(struct segment *segment, uint32_t queued)
{
    if (queued)
        sub_seq_cst(&segment->header->queued_chunks, queued); /* order(asleep) */
}

/* Writer only. The thread's tally for a name, or NULL if there is no memory for it. */
struct tally *ring_make_tally(struct segment *segment, struct slot *slot, uint32_t name);

/* A page's entry is its block less this, modulo 2^32. */
static inline uint32_t ring_tally_bias(const struct segment *segment, const struct slot *slot,
                                       uint32_t page)
{
    return segment_offset(segment, &slot->untimed) + page * BLOCK_BYTES +
           (uint32_t)(WORD_LATE / WORD_ENTER);
}

/* The block that holds that page of the thread's tallies, or 0. */
static inline uint32_t ring_tally_page(const struct segment *segment, const struct slot *slot,
                                       uint32_t page)
{
    /* order(tally): acquire, so the page has been zeroed. */
    uint32_t away = page < SLOT_TALLY_PAGES ? load_acquire(&slot->untimed.tally_pages[page]) : 0;
    return away ? away + ring_tally_bias(segment, slot, page) : 0;
}

static inline struct tally *ring_tally(const struct segment *segment, const struct slot *slot,
                                       uint32_t name)
{
    uint32_t block = ring_tally_page(segment, slot, name / PAGE_TALLIES);
    return block ? (struct tally *)segment_at(segment, block) + name % PAGE_TALLIES : NULL;
}

/* The position up to which the thread's records are whole. */
static inline uint32_t ring_head(const struct segment *segment, const struct slot *slot)
{
    /* order(head): acquire, so every record below the head is whole and every chunk is linked. */
    return (uint32_t)(load_acquire(&slot->head) - segment->header->host_address);
}

static inline uint32_t ring_tail(const struct slot *slot)
{
    return (uint32_t)(slot->commit >> 32);
}
