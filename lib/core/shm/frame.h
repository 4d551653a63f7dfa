/* A thread's open calls (frames) and its last finished ones (events). Callers: the drain. */
#pragma once

#include "core/shm/record.h"
#include "core/shm/segment.h"

enum frame_flag {
    FRAME_FULL = 1,     /* calls inside it are too deep */
    FRAME_NOTED = 2,    /* its notes have been set up */
    FRAME_WEIGHTED = 4, /* it is timed, and stands for more calls than itself */
    FRAME_DENSE = 16,   /* when it began, the thread had been reading the clock often */
};

/* What only some calls need, set up when they first do. */
struct notes {
    uint64_t blocked_ns, preempted_ns;
    uint32_t longest; /* of the calls inside it that have left the thread's events */
    uint32_t tag;
};

/* An open call. */
struct frame {
    union {
        /* With a quick exit: its node's sums, so that closing it twice does no harm. */
        struct {
            uint64_t calls_before;
            uint64_t timed_before_ns;
        };
        /* With FRAME_WEIGHTED. */
        struct {
            uint32_t weight;
            uint32_t lead_ns; /* from the thread's record before to its start */
        };
        uint32_t tick_us; /* of an untimed call: the slot's when it began */
    };
    uint64_t start_ns;
    uint64_t start_net_ns;
    uint64_t quick_exit; /* the word that closes it as an ordinary timed call, or 0 */
    uint64_t anchor;     /* the stack address of the innermost block scope up to here | 1, or 0 */
    uint64_t word;
    uint32_t node;
    uint16_t flags;
    uint8_t tag_size;
    uint64_t first_event; /* the thread's count of events when it began */
    uint64_t children_ns;
    struct notes notes;
};

/* What undoes the last call that had no frame, for as long as the slot's commit is this one. */
struct leaf {
    uint64_t calls_before;
    uint64_t timed_before_ns;
    uint64_t commit;
    uint32_t node;
    uint32_t quick_from; /* while the drain's quick loop runs, the tail that it began at */
};

/* A call that has ended. */
struct event {
    uint64_t start_ns;
    uint64_t start_net_ns;
    uint64_t duration_ns;
    uint32_t node; /* plus its enum precision */
    float children_ns;
};
#define EVENTS_KEPT (BLOCK_BYTES / sizeof(struct event))

/* A thread's net clock is the system clock less all that the probes have cost it. */
struct net_clock {
    uint64_t net_ns;
    uint64_t skew_ns;
};

/* The system clock's time at the last record. */
static inline uint64_t net_clock_last_ns(struct net_clock clock)
{
    return clock.net_ns + clock.skew_ns;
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
HOT_INLINE uint32_t frames_surviving(const struct frame *frames, uint32_t depth, uint64_t word,
                                     uint64_t stack_top)
{
    return !frames[depth].anchor || word_is_deeper(frames[depth].anchor, word)
               ? depth
               : words_surviving(&frames[1].word, sizeof *frames, depth, word, stack_top);
}
