/* The segment: all that a host has measured, in one piece of shared memory.
 *
 *   | header | names | name text | block links | 8 KiB blocks ...................... |
 *                                                 ^ used        ^ open       bytes ^
 *
 *   header.threads -> slot -> slot -> ...
 *                      |- ring:   chunk -> chunk -> chunk       writer appends, collector frees
 *                      |- frames: the calls that are open
 *                      |- events: the last calls that ended
 *                      |- tallies: untimed calls by name
 *                      '- root -> table -> node -> octave -> octave
 *   header.groups  -> ended threads of one name -> ...
 *   header.first_hit -> hit -> hit -> ...
 *   header.span_table: the spans that are open, or wait to be counted
 *   name.podium -> slow call -> its timeline, and what other threads did meanwhile
 *
 * References are offsets from the start, and 0 is none. The collector may be killed or stopped at
 * any instruction, so each of its changes is either safe to repeat or goes through the journal. */
#pragma once

#include "core/clock.h"
#include "core/facts.h"
#include "core/histogram.h"
#include "core/record.h"

#define SEGMENT_MAGIC UINT64_C(0x746e656d67657372) /* "rsegment" */
/* The daemon reads the segments of every earlier version too, so what it reads stays in its place.
 * core/upgrade.h deals with what has changed. */
#define SEGMENT_VERSION 2
#define SEGMENT_MIN_CAP_BYTES MIB
#define SEGMENT_MAX_CAP_BYTES (1024 * MIB)
#define BLOCK_BYTES (8 * KIB)

#define MAX_DEPTH 500
#define SLOT_FRAMES 23
#define UNTIMED_DEPTH 64
#define TAGGED_DEPTH 16
#define SLOT_BEGUN 256
#define SLOT_TALLY_PAGES 64
#define HEAP_CLASSES 32
#define JOURNAL_ENTRIES 40

struct name {
    uint32_t text_at;
    uint16_t length;
    uint8_t kind;
    uint8_t ready;   /* 1, or 2 for a function that has been patched only part of the time */
    uint32_t label;  /* for a numbered scope, the name whose text it shows */
    uint32_t number; /* for a numbered scope, its id + 1 */
    uint64_t untimed_by_probes;    /* calls of any thread that had no tally */
    uint64_t untimed_by_collector; /* calls that found no room in a tree */
    uint32_t podium;               /* collector: its slowest calls */
    uint32_t reserved;
};

struct block_link {
    uint32_t next; /* in a ring or in the free list */
    uint32_t end;  /* of the records in a chunk that the writer has left */
};

struct octave {
    uint32_t next; /* in rising order */
    uint32_t index;
    uint64_t counts[OCTAVE_BUCKETS];
};

enum node_flag {
    NODE_POOLED = 1, /* some of its durations are in the pool's histogram for this path */
    NODE_PARTIAL_HISTOGRAM = 2, /* memory ran out, and some of its durations are in none */
    NODE_ESTIMATED = 4,         /* it was sampled by timers, which cannot see a thread wait */
};

/* One call path. Its calls, their time and its histogram include the untimed calls that the timed
 * ones stand for. An ordinary timed call touches the first 64 bytes only. */
struct node {
    uint64_t calls;
    uint64_t timed_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    uint32_t name;
    uint32_t table; /* children by name; the low five bits are log2 of its slots */
    uint32_t octave_cache[4];
    uint64_t sampled_ns;

    uint64_t partial_ns; /* spent in calls that lack one of their two times */
    uint64_t flags;
    uint32_t parent;
    uint32_t depth;
    uint32_t children;
    uint32_t octaves;
    uint32_t pool_node; /* if set, that node's histogram takes our durations */
    uint32_t weights;   /* its struct weights, or 0 if every call was timed */
    uint64_t watched_ns, blocked_ns, preempted_ns;
};
_Static_assert(sizeof(struct node) == 128, "a node is two cache lines");

enum frame_flag {
    FRAME_FULL = 1,     /* calls inside it are too deep */
    FRAME_NOTED = 2,    /* its notes have been set up */
    FRAME_WEIGHTED = 4, /* it is timed, and stands for more calls than itself */
    FRAME_RESTING = 8,  /* the same, of a function that is patched only part of the time */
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
            uint32_t lead_ns;    /* from the thread's record before to its start */
            uint64_t resting_ns; /* of its children's time, what resting functions stand for */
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
    uint8_t place; /* see WORD_UNWIND */
    uint8_t tag_length;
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

/* A call as part of a timeline. */
struct passage {
    uint64_t start_ns;
    uint64_t duration_ns;
    float children_ns;
    uint32_t name, tid;
    uint16_t depth, flags;
};

/* The span that a thread is working for. */
struct behalf {
    uint64_t span;
    uint64_t start_ns, start_net_ns;
    uint64_t next_event; /* those before it have been handed over */
    uint32_t depth;      /* of the calls that were open before, and still are */
};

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
    uint16_t tag_length;
    uint16_t stands_for; /* how many other spans */

    /* Written by the collector. */
    uint32_t longest; /* of the calls on its behalf */
    uint64_t calls, children_ns;
    uint64_t counted; /* the state in which it was last counted */
};
_Static_assert(sizeof(struct span) == 128, "spans share no cache line");

/* One thread's untimed calls of one name. */
struct tally {
    uint64_t untimed; /* open ones too */
    uint32_t reserved;
    uint32_t noted; /* collector: `untimed` when the budget last looked */
};
#define PAGE_TALLIES (BLOCK_BYTES / sizeof(struct tally))

/* The innermost of a thread's open calls, for as long as they are neither timed nor recorded. */
struct untimed {
    uint64_t count;
    uint64_t words[UNTIMED_DEPTH];          /* of their enters, outermost first */
    uint32_t tally_pages[SLOT_TALLY_PAGES]; /* see ring_tally_bias; or 0 */
};
/* Marks the word of one that has a tag. */
#define UNTIMED_TAGGED WORD_EXIT

struct untimed_tags {
    uint64_t texts[TAGGED_DEPTH][TAG_BYTES / 8];
    uint8_t lengths[TAGGED_DEPTH];
};

/* The BEGINs that await their ENDs. */
struct begun {
    uint64_t words[SLOT_BEGUN]; /* without a kind if there is nothing to end */
    uint32_t depths[SLOT_BEGUN];
};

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
    uint32_t reserved[10];
    char label[LABEL_BYTES];
    struct untimed untimed;
    struct untimed_tags untimed_tags;
    struct begun begun;
    uint64_t padding[14];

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
    uint32_t is_watched; /* its thread is being sampled */
    uint32_t watcher;    /* where the sampler last found it */
    uint32_t named_at;   /* the tail when the kernel's name was last read */
    char kernel_name[16];
    uint64_t watched_from_ns;
    uint64_t sifted;    /* events before this one are in the lists of the longest, or nowhere */
    uint64_t turned_ns; /* when `lately[0]` was begun */
    uint32_t lately[2]; /* the longest of the events that were sifted of late, and before that */
    struct behalf behalf;
    uint64_t long_gap_ns;   /* between readings of the clock: the longest, fading */
    uint64_t usual_lead_ns; /* the same before a weighted call: the running mean */
    /* Of untimed calls that have no frames yet. They hold while the clock stands at `clock_ns`. */
    struct {
        uint64_t blocked_ns, preempted_ns, clock_ns;
    } untimed_pauses;
    uint32_t tick_us; /* of the last pause that had one */
};
_Static_assert(sizeof(struct slot) <= BLOCK_BYTES, "a slot is one block");
_Static_assert(offsetof(struct slot, root) % 64 == 0, "the two sides share no cache line");
_Static_assert(offsetof(struct slot, untimed) == 184 && offsetof(struct slot, behalf) == 7880,
               "as in version 1");

struct thread_group {
    struct node root;
    char label[LABEL_BYTES];
    uint64_t threads;
    uint64_t overhead_ns;
    uint32_t next;
};

struct journal {
    uint64_t committed;
    struct {
        uint64_t at;
        uint64_t value;
    } entries[JOURNAL_ENTRIES];
};

struct header {
    /* These three stay where they are in every version. */
    uint64_t magic;
    uint32_t version;
    uint32_t doorbell; /* the futex that the collector sleeps on */

    uint64_t host_address;
    uint32_t cap_bytes; /* every region's place follows from this */
    uint32_t open_bytes;
    uint32_t used_bytes;
    uint32_t name_count;
    uint32_t text_bytes;
    uint32_t threads;
    uint32_t slot_count;
    uint32_t serial;
    uint64_t ringless_calls;

    /* Touched once for each chunk. Free lists are a version << 32 | an offset. */
    uint64_t free_blocks;
    uint64_t free_slots;
    uint32_t queued_chunks;
    uint32_t asleep;
    uint64_t folded_names;
    uint64_t idle_fibers; /* live slots that no fiber is using */
    uint64_t spans_begun; /* tries included */
    uint32_t span_table;
    uint32_t fiber_slots;
    uint32_t reserved[2];

    /* The collector's own. */
    struct node spans; /* the root of every span's name */
    struct node pool;  /* histograms that threads share when memory is short */
    struct node sink;  /* stands in for a path that found no room */
    uint64_t progress;
    uint32_t draining;
    uint32_t groups;
    uint32_t group_count;
    uint32_t hit_buckets, first_hit, last_hit;
    uint64_t spans_gone;     /* at most `spans_begun` less this many are in the table */
    uint64_t spans_reviewed; /* `spans_begun` when we last looked for spans that never end */
    uint64_t slow_window;    /* the wall clock's time, in the shortest windows */
    uint64_t slow_floor_ns;  /* while memory is short, no shorter call is kept as slow */
    uint32_t first_pending;  /* a podium with calls that wait for the other threads' side */
    uint32_t slow_bytes;     /* of the heap */
    uint32_t heap_bytes;
    uint32_t heap_rest[2]; /* what is left of the blocks being cut up: aligned, and not */
    uint32_t heap_free[HEAP_CLASSES];
    struct clock_rate rate;
    uint64_t unix_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
    struct journal journal;
    struct facts facts;
};
_Static_assert(offsetof(struct header, doorbell) == 12, "every daemon can wake every host");
_Static_assert(offsetof(struct header, spans) == 128, "the two sides share no cache line");
_Static_assert(offsetof(struct header, facts) == 1416, "as in version 1");
_Static_assert(sizeof(struct header) <= BLOCK_BYTES, "the header is one block");
