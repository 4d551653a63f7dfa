/* The table of spans. Any thread changes a span in place, and the collector counts it once it has
 * ended and every ring has been drained past that, so the order of the rings does not matter.
 *
 *   free -> BUSY -> OPEN -> CLOSING -> ENDED -> free, and OPEN gains BUSY during a change
 *
 * A shed span has its place and its tag too, since it may stall. If it does not, the thread that
 * ends it frees it, and the collector has no work.
 *
 * An id holds a span's place and how often that has been used, so a stale one matches nothing. */
#pragma once

#include "core/segment.h"

#define SPAN_ID_BITS (64 - WORD_NAME_SHIFT)

static inline uint32_t span_capacity(const struct segment *segment)
{
    return (segment->mask + 8) / 32 / (uint32_t)sizeof(struct span);
}

/* A span to be begun. */
struct span_start {
    uint32_t name, tid;
    uint64_t now_ns;
    uint32_t weight; /* how many spans it stands for, up to SPAN_MOST_WEIGHT; 0 if it is shed */
    uint64_t hint; /* 0, or the id of one that this thread has freed, whose place is in its cache */
};
#define SPAN_MOST_WEIGHT (UINT16_MAX + 1)

/* These five are lock-free. The first gives 0 if there is no room, and may ask for the collector.
 */
uint64_t span_begin(struct segment *segment, struct span_start start, bool *needs_collector);
void span_tag(struct segment *segment, uint64_t id, const char *text, size_t length);
void span_rename(struct segment *segment, uint64_t id, uint32_t name);

/* Before a record names the span. False if it has ended. */
bool span_make_known(struct segment *segment, uint64_t id);

/* With a time of 0 the span is cancelled. Gives the name of a shed span that has not stalled, which
 * the caller must count; or else NAME_NONE. */
uint32_t span_end(struct segment *segment, uint64_t id, uint64_t now_ns);

/* The rest is for the collector. */

/* Whether room would come back with a drain. For any thread. */
bool span_any_has_ended(const struct segment *segment);

/* The span, unless it is known not to be among the slowest. */
struct span *span_if_of_interest(struct segment *segment, uint64_t id);

/* Whether the calls on its behalf are to be listed, and not only summed. */
bool span_gets_timeline(struct segment *segment, const struct span *span);

/* On a copy: marks the spans that a thread was stopped in the middle of ending. */
void span_recover(struct segment *segment);

/* Counts those that ended by `until_ns`, and gives up on the oldest if the table is crowded. */
void span_settle(struct segment *segment, uint64_t until_ns);

/* After a stop, in which no span could end: they all count as untimed. */
void span_give_up_all(struct segment *segment);

/* Copies the threads' part of the span at that place. False unless it has yet to be counted. */
bool span_read(const struct segment *segment, uint32_t place, struct span *copy);
