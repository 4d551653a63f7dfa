/* A thread's ring of records: a chain of chunks from the segment's free list, so that memory
 * follows the busy threads. Callers: the thread, which appends, and the collector, which frees. */
#pragma once

#include "core/shm/thread_slot.h"

/* One record's room stays unused, so a position always lies inside its chunk. */
#define CHUNK_ROOM_BYTES (BLOCK_BYTES - (uint32_t)sizeof(struct record))
/* The end of each chunk is kept for the exits of calls that were let in. */
#define CHUNK_RESERVE_BYTES (24 * (uint32_t)sizeof(struct record))

static inline uint32_t ring_chunk_of(uint32_t position)
{
    return position & ~(BLOCK_BYTES - 1);
}

/* How many chunks may wait for the collector. Past the queue's capacity they are for stalls. */
static inline uint32_t ring_most_queued(const struct segment *segment, bool is_for_stall)
{
    return segment->geometry.queue_capacity + (is_for_stall ? segment->geometry.stall_capacity : 0);
}

/* Writer only. Ends the chunk at `position` and links `*next` to it, taking a chunk if that is 0.
 * False if the collector is too far behind. It may be repeated until the head has moved. */
bool ring_extend(struct segment *segment, uint32_t position, uint32_t *next, bool is_for_stall);

/* Collector only: before and after a pass over every ring. The count of full chunks is settled as
 * a whole, so that it repairs itself when a handler has jumped out of ring_extend. */
static inline uint32_t ring_begin_pass(const struct segment *segment)
{
    return load_relaxed(&segment->header->queued_chunks);
}

static inline void ring_end_pass(struct segment *segment, uint32_t queued)
{
    if (queued)
        sub_seq_cst(&segment->header->queued_chunks, queued); /* order(asleep) */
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
