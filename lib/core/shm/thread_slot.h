/* A thread's part of the segment: its ring's ends, its counters of untimed calls, its frames and
 * its tree. Callers: that thread and the collector. */
#pragma once

#include "core/shm/frame.h"

#define SLOT_FRAMES 23
#define UNTIMED_FIRST_DEPTH 64
#define UNTIMED_DEPTH 320
#define TAGGED_DEPTH 16
#define SLOT_COUNTER_PAGES 64

/* The span that a thread is working for. */
struct current_span {
    uint64_t span;
    uint64_t start_ns, start_net_ns;
    uint64_t next_event; /* those before it have been handed over */
    uint32_t depth;      /* of the calls that were open before, and still are */
    uint32_t work_us;    /* that has been handed over */
};

/* One thread's untimed calls of one name. */
struct call_counter {
    uint64_t untimed; /* open ones too */
    uint32_t noted;   /* collector: `untimed` when the budget last looked */
};
#define PAGE_COUNTERS (BLOCK_BYTES / sizeof(struct call_counter))

/* The innermost of a thread's open calls, for as long as they are neither timed nor recorded. */
struct untimed {
    uint64_t count;
    uint64_t words[UNTIMED_FIRST_DEPTH];        /* of their enters, outermost first */
    uint32_t deeper;                            /* a block for the further words, or 0 */
    uint32_t counter_pages[SLOT_COUNTER_PAGES]; /* blocks, or 0 */
};

static inline uint32_t untimed_count(const struct untimed *stack)
{
    /* order(untimed): acquire, so the words below the count are there, and their calls counted. */
    return (uint32_t)min_u64(load_acquire(&stack->count), UNTIMED_DEPTH);
}

static inline uint64_t *untimed_word(const struct segment *segment, const struct untimed *stack,
                                     uint32_t level)
{
    return level < UNTIMED_FIRST_DEPTH
               ? (uint64_t *)&stack->words[level]
               : (uint64_t *)segment_at(segment, load_relaxed(&stack->deeper) & -BLOCK_BYTES) +
                     level;
}

/* Marks the word of one that has a tag. */
#define UNTIMED_TAGGED WORD_EXIT

/* The enter of one. Its word loses WORD_LATE once it is *aged*: open across a tick that found no
 * room in the ring. The aged calls are the outermost. */
static inline uint64_t untimed_enter(uint64_t word)
{
    return (word | WORD_LATE) & ~UNTIMED_TAGGED;
}

/* While ticks find no room in the ring: the readings of the clock before the aged calls began, and
 * before the others did, each with the kernel's last tick. */
enum { READING_OF_AGED, READING_LAST, READINGS };
struct readings {
    uint64_t ticks[READINGS];
    uint32_t tick_us[READINGS]; /* the last is kept up at all times */
};

struct untimed_tags {
    uint64_t texts[TAGGED_DEPTH][TAG_BYTES / 8];
    uint8_t sizes[TAGGED_DEPTH];
};

/* The BEGINs that await their ENDs. */
struct begun {
    uint64_t words[MAX_BEGUN]; /* without a kind if there is nothing to end */
    uint32_t depths[MAX_BEGUN];
};

/* Where a thread has lately waited and run, for its calls that turn out slow. */
struct causes {
    /* Each is later and shorter than the one before, but for the last, which may still grow. */
    struct noted_wait {
        uint64_t from_ns, to_ns;
        uint32_t stack, holder;
    } waits[4];
    uint32_t wait_count, run_count, runs;
    uint64_t hang_seen_ns; /* when the thread was last looked at for making no record */
};

enum slot_state { SLOT_FREE, SLOT_LIVE, SLOT_RETIRING };

struct slot {
    /* Written by the thread. */
    uint64_t head;    /* the host's address of the next record */
    uint64_t dropped; /* the last exit for which even the ring's reserve had no room */
    uint32_t state;
    uint32_t next;
    uint32_t index;
    uint32_t tid;
    uint32_t serial;
    uint32_t functions; /* a block for the compilers' hooks, or 0 */
    uint64_t stack_top;
    uint64_t stray_ends;
    uint64_t unended;
    uint64_t too_deep;
    uint32_t is_fiber; /* it is lent to one fiber after another, and has no tid */
    uint32_t carrier;  /* the thread that last ran its fiber */
    char label[LABEL_BYTES];
    struct untimed untimed;
    struct untimed_tags untimed_tags;
    struct begun begun;
    struct readings readings;
    char padding[56];

    /* Written by the collector, once the thread has made the slot live. */
    struct node root;
    struct frame first_frames[SLOT_FRAMES];
    uint64_t commit; /* tail << 32 | depth: one store moves both */
    struct leaf leaf;
    uint64_t event_count;
    uint64_t events_noted; /* `event_count` when the budget last looked */
    uint64_t overhead_ns;  /* inside root calls that have ended */
    uint64_t frames;       /* capacity << 32 | offset */
    struct net_clock clock;
    struct clock_pair drained; /* every record still in the ring is younger */
    struct probe_cost cost_ns;
    uint32_t events;
    uint32_t is_sampled; /* its thread is being sampled */
    uint32_t sampled;    /* where the sampler last found it */
    uint32_t named_at;   /* the tail when the kernel's name was last read */
    char kernel_name[16];
    uint64_t sampled_from_ns;
    uint64_t sifted;     /* events before this one are in the lists of the longest, or nowhere */
    uint64_t rotated_ns; /* when `lately[0]` was begun */
    uint32_t lately[2];  /* the longest of the events that were sifted of late, and before that */
    struct current_span current_span;
    uint64_t long_gap_ns;   /* between readings of the clock: the longest, fading */
    uint64_t usual_lead_ns; /* the same before a weighted call: the running mean */
    /* Of untimed calls that have no frames yet. They hold while the clock stands at `clock_ns`. */
    struct {
        uint64_t blocked_ns, preempted_ns, clock_ns;
    } untimed_pauses;
    uint32_t tick_us; /* of the last pause that had one */
    struct causes causes;
};
_Static_assert(sizeof(struct slot) <= BLOCK_BYTES, "a slot is one block");
_Static_assert(offsetof(struct slot, root) % 64 == 0, "the two sides share no cache line");

static inline struct slot *slot_at(const struct segment *segment, uint32_t offset)
{
    return offset ? segment_at(segment, offset) : NULL;
}

/* Slots are never unlinked, so any thread may follow the list. */
static inline struct slot *slot_first(const struct segment *segment)
{
    /* order(threads): acquire, so each slot's link is set. */
    return slot_at(segment, load_acquire(&segment->header->threads));
}

static inline bool slot_is_live(const struct slot *slot)
{
    /* order(state): acquire, so we see the slot as its thread set it up. */
    return load_acquire(&slot->state) == SLOT_LIVE;
}

/* Of the host's own segment. A copy's list may be a loop, so there each step must spend fuel. */
#define EACH_LIVE_SLOT(slot, segment)                        \
    for (struct slot * (slot) = slot_first(segment); (slot); \
         (slot) = slot_at(segment, (slot)->next))            \
        if (slot_is_live(slot))

/* Of the thread, or of the one that last ran the fiber. */
static inline uint32_t slot_tid(const struct slot *slot)
{
    return slot->is_fiber ? load_relaxed(&slot->carrier) : slot->tid;
}

/* Lock-free. Gives a slot with an empty ring, or NULL. The caller fills in what it knows of the
 * thread, and then calls slot_go_live. */
struct slot *slot_claim(struct segment *segment);
void slot_go_live(struct segment *segment, struct slot *slot, struct clock_pair now);

/* Whether slot_claim is worth trying. */
bool slot_may_claim(const struct segment *segment);

/* Writer only. The thread's counter for a name, or NULL if there is no memory for it. */
struct call_counter *slot_make_counter(struct segment *segment, struct slot *slot, uint32_t name);

/* The block that holds that page of the thread's counters, or 0. */
static inline uint32_t slot_counter_page(const struct slot *slot, uint32_t page)
{
    /* order(counter): acquire, so the page has been zeroed. */
    return page < SLOT_COUNTER_PAGES ? load_acquire(&slot->untimed.counter_pages[page]) : 0;
}

static inline struct call_counter *slot_counter(const struct segment *segment,
                                                const struct slot *slot, uint32_t name)
{
    uint32_t block = slot_counter_page(slot, name / PAGE_COUNTERS);
    return block ? (struct call_counter *)segment_at(segment, block) + name % PAGE_COUNTERS : NULL;
}

#define COMMIT_RECORD ((uint64_t)sizeof(struct record) << 32)

/* Frame 0 stands for the root, so the innermost call is at the depth. */
static inline struct frame *slot_frames(const struct segment *segment, const struct slot *slot)
{
    return segment_at(segment, (uint32_t)slot->frames);
}

static inline uint32_t slot_depth(const struct slot *slot)
{
    return (uint32_t)min_u64((uint32_t)slot->commit, MAX_DEPTH);
}

static inline uint32_t slot_deepest(const struct slot *slot)
{
    return (uint32_t)min_u64((slot->frames >> 32) - 1, MAX_DEPTH);
}

/* The name that the thread gave itself, or else the kernel's. */
void slot_label(const struct slot *slot, char label[LABEL_BYTES]);
