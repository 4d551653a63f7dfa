/* The lock-free table of spans. Any thread changes a span in place. The collector counts it once
 * it has ended and every ring has been drained past that. Callers: probes and the collector.
 *
 *   free -> BUSY -> OPEN -> CLOSING -> ENDED -> free, and OPEN gains BUSY during a change
 *
 * A shed span has its position and its tag too, since it may stall. If it does not, the thread that
 * ends it frees it, and the collector has no work.
 *
 * An id holds a span's position and how often that has been used, so a stale one matches nothing.
 */
#pragma once

#include "core/shm/record.h"
#include "core/shm/segment.h"

#define SPAN_ID_BITS (64 - WORD_NAME_SHIFT)

enum span_state {
    SPAN_OPEN = 1,
    SPAN_BUSY = 2,    /* a thread is writing to it */
    SPAN_CLOSING = 4, /* a thread has won the right to end it */
    SPAN_ENDED = 8,
    SPAN_CANCELLED = 16,
    SPAN_SHED = 32,    /* it is kept only if it stalls */
    SPAN_KNOWN = 64,   /* a ring has a record of it, so only the collector may free it */
    SPAN_STATES = 255, /* a free span has none; the bits above count its uses */
};

struct span {
    /* Written by the threads. */
    uint64_t state;
    uint64_t start_ns, end_ns;
    uint32_t name;
    uint32_t tid;
    char tag[TAG_BYTES];
    uint8_t tag_size;
    uint16_t stands_for; /* how many other spans */

    /* Written by the collector. */
    uint32_t longest;        /* of the calls made for it */
    uint32_t calls, work_us; /* the second: while threads worked for it */
    uint64_t children_ns;
    uint64_t counted; /* the state in which it was last counted */
};
_Static_assert(sizeof(struct span) == 128, "spans share no cache line");

static inline uint32_t span_capacity(const struct segment *segment)
{
    return (segment->mask + 8) / 32 / (uint32_t)sizeof(struct span);
}

/* A span to be begun. */
struct span_start {
    uint32_t name, tid;
    uint64_t now_ns;
    uint32_t weight; /* how many spans it stands for, up to SPAN_MOST_WEIGHT; 0 if it is shed */
    uint64_t
        hint; /* 0, or the id of one that this thread has freed, whose position is in its cache */
};
#define SPAN_MOST_WEIGHT (UINT16_MAX + 1)

/* These five are lock-free. The first gives 0 if there is no room, and may ask for the collector.
 */
uint64_t span_begin(struct segment *segment, struct span_start start, bool *needs_collector);
void span_tag(struct segment *segment, uint64_t id, const char *text, uint8_t size);
void span_rename(struct segment *segment, uint64_t id, uint32_t name);

/* Before a record names the span. False if it has ended. */
bool span_make_known(struct segment *segment, uint64_t id);

/* With a time of 0 the span is cancelled. Gives the name of a shed span that has not stalled, which
 * the caller must count; or else NAME_NONE. */
uint32_t span_end(struct segment *segment, uint64_t id, uint64_t now_ns);

/* The rest is for the collector. */

/* Whether room would come back with a drain. For any thread. */
bool span_any_has_ended(const struct segment *segment);

/* The open span of that id and its state, or NULL. */
struct span *span_find(const struct segment *segment, uint64_t id, uint64_t *state);

/* These need the table to exist. */
struct span *span_at(const struct segment *segment, uint64_t id);
void span_mark_ended(const struct segment *segment, uint32_t position);
/* Takes the marks of 64 spans from `first` on. */
uint64_t span_take_ended(const struct segment *segment, uint32_t first);
/* Cancels a span that was read in that state, unless a thread is ending it. */
bool span_cancel_at(struct segment *segment, uint32_t position, uint64_t state);

static inline uint32_t span_table_at(const struct segment *segment)
{
    /* order(spans): acquire, so the table's pages are accessible. */
    return load_acquire(&segment->header->span_table);
}

static inline uint64_t span_duration_ns(const struct span *span)
{
    return excess_u64(load_relaxed(&span->end_ns), load_relaxed(&span->start_ns));
}

/* On a copy: marks the spans that a thread was stopped in the middle of ending. */
void span_recover(struct segment *segment);

/* Copies the threads' part of the span at that position. False unless it has yet to be counted. */
bool span_read(const struct segment *segment, uint32_t position, struct span *copy);
