/* Reads all of a thread's open calls: its frames, and inside those the untimed calls that the
 * ring has no record of. Callers: the collector, or a replay. */
#pragma once

#include "core/shm/thread_slot.h"

struct open_calls {
    uint32_t depth; /* of the frames that are still open */
    uint32_t untimed_count;
    uint64_t untimed[UNTIMED_DEPTH]; /* the words of their enters, outermost first */
    uint16_t levels[UNTIMED_DEPTH];  /* on the thread's stack of them */
    /* The thread had recorded nothing since the drain. So it has been in the same calls since the
     * first kernel tick after its last record, or since its last sample. */
    bool is_current;
};

static inline uint32_t open_calls_count(const struct open_calls *calls)
{
    return (uint32_t)min_u64(calls->depth + calls->untimed_count, MAX_DEPTH);
}

/* Depths begin at 1. */
static inline uint64_t open_calls_word(const struct open_calls *calls, const struct frame *frames,
                                       uint32_t depth)
{
    return depth <= calls->depth ? frames[depth].word : calls->untimed[depth - calls->depth - 1];
}

void open_calls_read(const struct segment *segment, const struct slot *slot,
                     struct open_calls *calls);

/* In steps of fuel. Reading compares each untimed call with those before it. */
uint64_t open_calls_cost(const struct slot *slot);

/* Copies the tag of one of the untimed calls, and gives its size. */
uint8_t open_calls_tag(const struct slot *slot, const struct open_calls *calls, uint32_t index,
                       uint64_t text[TAG_BYTES / 8]);

/* For how long the untimed calls have been open, to within a tick; 0 unless they have stalled. */
uint64_t open_calls_stall_ns(const struct segment *segment, const struct slot *slot,
                             const struct open_calls *calls, uint64_t now_ns);
