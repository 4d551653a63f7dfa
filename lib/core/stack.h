/* A thread's open calls, as the collector follows them. The inline parts serve the drain's loop;
 * stack_apply handles whatever that loop does not. */
#pragma once

#include "core/segment.h"

#define COMMIT_RECORD ((uint64_t)sizeof(struct record) << 32)

/* Frame 0 stands for the root, so the innermost call is at the depth. */
static inline struct frame *stack_frames(const struct segment *segment, const struct slot *slot)
{
    return segment_at(segment, (uint32_t)slot->frames);
}

static inline uint32_t stack_depth(const struct slot *slot)
{
    return (uint32_t)min_u64((uint32_t)slot->commit, MAX_DEPTH);
}

static inline uint32_t stack_deepest(const struct slot *slot)
{
    return (uint32_t)min_u64((slot->frames >> 32) - 1, MAX_DEPTH);
}

/* Moves the net clock to a record made at `ns`, less the probes' share of the gap before it. The
 * net clock never runs backwards, so no self time is negative. */
HOT_INLINE void net_clock_advance(struct net_clock *clock, uint64_t ns, uint64_t cost_ns)
{
    int64_t net_ns = (int64_t)(ns - cost_ns - clock->skew_ns);
    clock->net_ns = net_ns > (int64_t)clock->net_ns ? (uint64_t)net_ns : clock->net_ns;
    clock->skew_ns = ns - clock->net_ns;
}

HOT_INLINE void frame_open(struct frame *frame, uint32_t offset, const struct node *node,
                           uint64_t word, struct net_clock clock, uint64_t event_count)
{
    frame->calls_before = node->calls;
    frame->timed_before_ns = node->timed_ns;
    frame->start_ns = net_clock_last_ns(clock);
    frame->start_net_ns = clock.net_ns;
    frame->quick_exit = word_exit(word);
    frame->anchor = word & WORD_MANUAL ? frame[-1].anchor : (word & WORD_STACK_MASK) | 1;
    frame->word = word;
    frame->node = offset;
    frame->flags = 0;
    frame->first_event = event_count;
    frame->children_ns = 0;
}

/* What the probes have cost since the frame was opened. */
HOT_INLINE uint64_t frame_overhead_ns(const struct frame *frame, struct net_clock clock)
{
    int64_t ns = (int64_t)(clock.skew_ns - (frame->start_ns - frame->start_net_ns));
    return ns > 0 ? (uint64_t)ns : 0;
}

HOT_INLINE void frame_log(const struct frame *frame, struct event *event, uint64_t duration_ns)
{
    event->start_ns = frame->start_ns;
    event->start_net_ns = frame->start_net_ns;
    event->duration_ns = duration_ns;
    event->node = frame->node;
    event->children_ns = (float)(int64_t)frame->children_ns;
}

/* The depth that is left once the calls are gone that entering `word` proves abandoned. */
HOT_INLINE uint32_t stack_surviving(const struct frame *frames, uint32_t depth, uint64_t word,
                                    uint64_t stack_top)
{
    uint32_t surviving = depth;
    for (; depth && frames[depth].anchor; depth--) {
        uint64_t open = frames[depth].word & ~WORD_LATE;
        if (word_is_deeper(frames[depth].anchor, word))
            break;
        if (open & WORD_MANUAL)
            continue;
        if (word_proves_left(open, word, stack_top))
            surviving = depth - 1;
        else if (word_rise(open, word))
            break;
    }
    return surviving;
}

/* Applies the record at the tail, or prepares the stack so that the drain's loop can. It returns
 * having moved the tail, popped a frame or made the loop's next try succeed. */
void stack_apply(struct segment *segment, struct slot *slot, struct record record, uint64_t ns);

/* Closes the call whose exit found no room, if it is open, without moving the tail. */
void stack_drop(struct segment *segment, struct slot *slot, uint64_t dropped_exit);

/* As WORD_UNWIND. */
void stack_unwind(struct segment *segment, struct slot *slot, uint32_t place);

/* Gives back the frames of a deep stack. */
void stack_free(struct segment *segment, uint64_t frames);

/* Closes the innermost calls whose functions can no longer say that they have ended. */
void stack_end_unpatched(struct segment *segment, struct slot *slot);

/* These close every open call as untimed: as a mistake and as of the thread's last record, or as
 * of `ns`. */
void stack_abandon(struct segment *segment, struct slot *slot);
void stack_close(struct segment *segment, struct slot *slot, uint64_t ns);
