/* What a thread has done of late, kept so that a call which turns out slow can be explained.
 *
 * The thread's last events are in a ring. Before they are overwritten they are sifted: the longest
 * go to the innermost open call that they were inside, to the span that the thread works for, and
 * to the thread's own list, for other threads' slow calls. Collector only. */
#pragma once

#include "core/shm/thread_slot.h"
#include "core/slowlog/top_k.h"

#define TRAIL_SIFT_EVENTS (EVENTS_KEPT / 2)

/* Once the call that `closed` was is the thread's last event, and off its stack. For a call with
 * no frame that is NULL. It need only be called if the call is as long as its demand's `slow_ns`,
 * its frame has flags, or the count of events has reached a multiple of TRAIL_SIFT_EVENTS. */
void trail_after_close(struct segment *segment, struct slot *slot, struct frame *closed,
                       uint32_t name);

/* For a frame that has left the stack without an event. */
void trail_forget(struct segment *segment, struct frame *frame);

/* Labels the innermost open call. */
void trail_tag(struct segment *segment, struct slot *slot, const char *text, size_t length);

/* The text that labels this open call. Its length is 0 if there is none. */
const char *trail_own_tag(const struct segment *segment, const struct frame *frame, size_t *length);

/* Adds to every open call. */
void trail_add_pause(struct segment *segment, struct slot *slot, uint64_t ns, bool was_blocked);

/* The same for the untimed calls inside those, each of which takes it when it gets its frame. */
void trail_keep_pause(struct slot *slot, uint64_t ns, bool was_blocked);
void trail_take_pauses(const struct slot *slot, struct frame *frame);

/* From the thread's last record on, it works for that span, or for none. */
void trail_set_behalf(struct segment *segment, struct slot *slot, uint64_t span);

/* Hands its calls so far to that span, which another thread may end at any time. */
void trail_serve_span(struct segment *segment, struct slot *slot);

/* Before a drain, and when the slot is given up. */
void trail_turn(struct segment *segment, struct slot *slot);
void trail_release(struct segment *segment, struct slot *slot);

/* The events from this one on have not been sifted. */
static inline uint64_t trail_first_event(const struct slot *slot)
{
    uint64_t left = slot->events ? min_u64(slot->event_count - slot->sifted, EVENTS_KEPT) : 0;
    return slot->event_count - left;
}

static inline const struct event *trail_event(const struct segment *segment,
                                              const struct slot *slot, uint64_t index)
{
    return (const struct event *)segment_at(segment, slot->events) + index % EVENTS_KEPT;
}

/* With its start on the monotonic clock, and its depth in the thread. */
struct passage trail_passage(const struct segment *segment, const struct slot *slot,
                             const struct event *event);

/* The same for the open call at that depth, as of the net clock's `net_ns`. */
struct passage trail_open_passage(const struct segment *segment, const struct slot *slot,
                                  uint32_t depth, uint64_t net_ns);
