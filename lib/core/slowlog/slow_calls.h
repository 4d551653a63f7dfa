/* Keeps the slowest calls of each name: since the start, and in this window and the last, for
 * windows of ten seconds and of five minutes; and likewise those with the most work of their own.
 * Callers: the collector. */
#pragma once

#include "core/format/items.h"
#include "core/shm/tag_size.h"
#include "core/slowlog/top_k.h"

#define SLOW_WINDOW_NS (10 * NS_PER_S)

/* Shorter calls do without the other threads' side. */
#define TRACKS_LEAST_NS (100 * NS_PER_US)
#define TRACK_SLICES 8

/* What another thread was inside. Starts are on the monotonic clock. */
struct track {
    uint32_t tid, count;
    char label[LABEL_BYTES];
    struct slice at[TRACK_SLICES];
};

/* A slow call at hand. Its timeline's starts count from its own, and its depths from 1. */
struct slow_call {
    struct item_slow is;
    uint64_t start_ns;
    uint32_t tag_length;
    char tag[TAG_BYTES], label[LABEL_BYTES];
    uint32_t cause, holder; /* stacks in the segment, or 0; slow_keep takes them over */
    struct top_k timeline;
};

/* Once its flags are set. */
static inline void slow_set_tag(struct slow_call *call, const char *text, uint8_t size)
{
    call->is.flags |= tag_marks(size) << SLOW_TAG_MARKS_SHIFT;
    call->tag_length = tag_kept_bytes(size);
    memcpy(call->tag, text, call->tag_length);
}

/* A shorter call of that name would not be kept. */
uint64_t slow_least_ns(const struct segment *segment, uint32_t name);

/* Whether one would that took so long, and had that much work of its own. */
bool slow_is_wanted(const struct segment *segment, uint32_t name, uint64_t duration_ns,
                    uint64_t work_ns);

void slow_keep(struct segment *segment, const struct slow_call *call);

/* Fills in the tracks for a call, and gives how many; or -1 to leave them unknown. */
typedef int (*track_finder)(void *context, const struct item_slow *call, uint64_t start_ns,
                            struct track tracks[MOST_TRACKS]);

/* Has the tracks found for the new calls that ended by `until_ns`, the longer ones first. */
void slow_complete(struct segment *segment, uint64_t until_ns, track_finder find, void *context);

/* After a drain up to `now_ns`: begins a new window if it is time. */
void slow_rotate(struct segment *segment, uint64_t now_ns);

/* Gives how many calls the name has. */
uint32_t slow_list(const struct segment *segment, uint32_t name, uint32_t calls[SLOW_PLACES]);

/* Reads one of them, and gives how many tracks it has. */
uint32_t slow_read(const struct segment *segment, uint32_t at, struct slow_call *call,
                   struct track tracks[MOST_TRACKS]);
