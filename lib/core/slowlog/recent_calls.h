/* Keeps a thread's recent calls, to build a slow call's timeline. Callers: the drain.
 *
 * The thread's last events are in a ring. Before they are overwritten they are sifted: the longest
 * go to the innermost open call that they were inside, to the span that the thread works for, and
 * to the thread's own list, for other threads' slow calls. Collector only. */
#pragma once

#include "core/shm/thread_slot.h"
#include "core/slowlog/top_k.h"

#define RECENT_SIFT_EVENTS (EVENTS_KEPT / 2)

/* Once the call that `closed` was is the thread's last event, and off its stack. For a call with
 * no frame that is NULL. It need only be called if the call is as long as its call rate's
 * `slow_ns`, its frame has flags, or the count of events has reached a multiple of
 * RECENT_SIFT_EVENTS. */
void recent_after_close(struct segment *segment, struct slot *slot, struct frame *closed,
                        uint32_t name);

/* For a frame that has left the stack without an event. */
void recent_forget(struct segment *segment, struct frame *frame);

/* Labels the innermost open call. */
void recent_tag(struct segment *segment, struct slot *slot, const char *text, uint8_t size);

/* The text that labels this open call. Its size is 0 if there is none. */
const char *recent_own_tag(const struct segment *segment, const struct frame *frame, uint8_t *size);

/* Adds to every open call. */
void recent_add_pause(struct segment *segment, struct slot *slot, uint64_t ns, bool was_blocked);

/* The same for the untimed calls inside those, each of which takes it when it gets its frame. */
void recent_keep_pause(struct slot *slot, uint64_t ns, bool was_blocked);
void recent_take_pauses(const struct slot *slot, struct frame *frame);

/* Of the pause that has just been added as blocked, that much counts as preempted. */
void recent_move_to_queue(struct segment *segment, struct slot *slot, uint64_t ns);

/* From the thread's last record on, it works for that span, or for none. */
void recent_set_current_span(struct segment *segment, struct slot *slot, uint64_t span);

/* Hands its calls so far to that span, which another thread may end at any time. */
void recent_serve_span(struct segment *segment, struct slot *slot);

/* Before a drain, and when the slot is given up. */
void recent_rotate(struct segment *segment, struct slot *slot);
void recent_release(struct segment *segment, struct slot *slot);

/* The events from this one on have not been sifted. */
static inline uint64_t recent_first_event(const struct slot *slot)
{
    uint64_t left = slot->events ? min_u64(slot->event_count - slot->sifted, EVENTS_KEPT) : 0;
    return slot->event_count - left;
}

static inline const struct event *recent_event(const struct segment *segment,
                                               const struct slot *slot, uint64_t index)
{
    return (const struct event *)segment_at(segment, slot->events) + index % EVENTS_KEPT;
}

/* With its start on the monotonic clock, and its depth in the thread. */
struct slice recent_slice(const struct segment *segment, const struct slot *slot,
                          const struct event *event);

/* The same for the open call at that depth, as of the net clock's `net_ns`. */
struct slice recent_open_slice(const struct segment *segment, const struct slot *slot,
                               uint32_t depth, uint64_t net_ns);
