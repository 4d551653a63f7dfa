/* The segment: all that a host has measured, in one piece of shared memory; with its allocator of
 * blocks and its journal. Callers: the host, and the daemon on copies.
 *
 *   | header | names | name text | block links | 8 KiB blocks ...................... |
 *                                                 ^ used        ^ open       bytes ^
 *
 *   header.threads -> slot -> slot -> ...
 *                      |- ring:   chunk -> chunk -> chunk       writer appends, collector frees
 *                      |- frames: the calls that are open
 *                      |- events: the last calls that ended
 *                      |- counters: untimed calls by name
 *                      '- root -> table -> node -> octave -> octave
 *   header.groups  -> ended threads of one name -> ...
 *   header.first_sample -> sample node -> sample node -> ...
 *   header.span_table: the spans that are open, or wait to be counted
 *   name.top_list -> slow call -> its timeline, its cause, and what other threads did meanwhile
 *
 * References are offsets from the start, and 0 is none. The collector may be killed or stopped at
 * any instruction, so each of its changes is either safe to repeat or goes through the journal.
 *
 * The daemon runs the collector's code on copies of segments that anybody may have written. Two
 * rules make that safe: every offset is masked into the mapping, and every loop that follows
 * offsets spends fuel. */
#pragma once

#include "core/format/limits.h"
#include "core/format/process_info.h"
#include "core/shm/call_rate.h"
#include "core/shm/node.h"
#include "core/util/clock.h"

#define SEGMENT_MAGIC UINT64_C(0x746e656d67657372) /* "rsegment" */
#define SEGMENT_VERSION 3 /* only a reader of the same version may use it */
#define SEGMENT_MIN_CAP_BYTES MIB
#define SEGMENT_MAX_CAP_BYTES (1024 * MIB)
#define BLOCK_BYTES (8 * KIB)
#define SLAB_CLASSES 32
#define JOURNAL_ENTRIES 40

struct slot;

struct name {
    uint32_t text_at;
    uint16_t length;
    uint8_t kind;
    uint8_t ready;                 /* once it is whole, 1 plus its enum partial */
    uint32_t label;                /* for a numbered scope, the name whose text it shows */
    uint32_t number;               /* for a numbered scope, its id + 1 */
    uint64_t untimed_by_probes;    /* calls of any thread that had no counter */
    uint64_t untimed_by_collector; /* calls that found no room in a tree */
    uint32_t top_list;             /* collector: its slowest calls */
};

struct block_link {
    uint32_t next; /* in a ring or in the free list */
    uint32_t end;  /* of the records in a chunk that the writer has left */
};

struct journal {
    uint64_t committed;
    struct {
        uint64_t at;
        uint64_t value;
    } entries[JOURNAL_ENTRIES];
};

struct header {
    /* The first two stay where they are in every version, so that a reader can refuse it. */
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
    uint32_t sample_bytes; /* of the slabs */
    uint32_t crash_stack;

    /* The collector's own. */
    struct node spans;    /* the root of every span's name */
    struct node pool;     /* histograms that threads share when memory is short */
    struct node overflow; /* stands in for a path that found no room */
    uint64_t progress;
    uint32_t draining;
    uint32_t groups;
    uint32_t group_count;
    uint32_t sample_buckets, first_sample, last_sample;
    uint64_t spans_gone;     /* at most `spans_begun` less this many are in the table */
    uint64_t spans_reviewed; /* `spans_begun` when we last looked for spans that never end */
    uint64_t slow_window;    /* the wall clock's time, in the shortest windows */
    uint64_t slow_floor_ns;  /* while memory is short, no shorter call is kept as slow */
    uint32_t first_pending;  /* a top list with calls that wait for the other threads' side */
    uint32_t slow_bytes;     /* of the slabs */
    uint32_t slab_bytes;
    uint32_t slab_rest[2]; /* what is left of the blocks being cut up: aligned, and not */
    uint32_t slab_free[SLAB_CLASSES];
    struct clock_rate rate;
    uint64_t unix_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
    struct journal journal;
    struct process_info info;
};
_Static_assert(offsetof(struct header, spans) == 128, "the two sides share no cache line");
_Static_assert(sizeof(struct header) <= BLOCK_BYTES, "the header is one block");

/* A copy is mapped this far past its mask, which covers the largest object. */
#define SEGMENT_SLACK_BYTES (128 * KIB)

/* How a memory cap is divided. What is not in `bytes` is left for the host's private memory. */
struct geometry {
    uint32_t bytes;
    uint32_t name_capacity;
    uint32_t text_capacity;
    uint32_t slot_capacity;
    uint32_t queue_capacity; /* full chunks that may wait for the collector */
    uint32_t stall_capacity; /* and how many more, which hold only stalls */
    uint32_t names_at, text_at, links_at, blocks_at;
};

struct segment {
    unsigned char *base;
    struct header *header;
    uint32_t mask;
    struct geometry geometry;
    uint64_t fuel;
    uint32_t journal_count;
    /* If set, the drain adds up the timed calls here by name, for the budget. */
    void (*on_allocation)(struct segment *segment, const struct slot *slot, uint32_t mark);
    struct call_rate *call_rates;
    uint32_t call_rate_mask;
    uint64_t timed_calls, timed_spans; /* the first includes the second */
    /* The ended spans that this pass has given a timeline. */
    uint64_t timeline_spans, timeline_ns, timeline_work_ns;
    /* With timers: the time over which pauses have lately been spread. 0 if they have not. */
    uint64_t pause_grain_ns;
    /* Makes the segment accessible up to `bytes`. NULL if all of it is. */
    bool (*open)(struct segment *segment, uint32_t bytes);
};

/* What memory is wanted for. Each need gives way to those after it. */
enum need { NEED_SPARE, NEED_STALL, NEED_PATH, NEED_THREAD, NEED_VITAL };

struct geometry segment_geometry(uint32_t cap_bytes);
void segment_view(struct segment *segment, void *base, uint32_t cap_bytes);

/* Writes the header of an empty segment, whose memory is zero. */
void segment_format(struct segment *segment, uint32_t cap_bytes, uint32_t open_bytes);

__attribute__((returns_nonnull)) static inline void *segment_at(const struct segment *segment,
                                                                uint32_t offset)
{
    return segment->base + (offset & segment->mask);
}

static inline uint32_t segment_offset(const struct segment *segment, const void *at)
{
    return (uint32_t)((const unsigned char *)at - segment->base);
}

static inline struct node *segment_node(const struct segment *segment, uint32_t offset)
{
    return segment_at(segment, offset);
}

static inline struct name *segment_name(const struct segment *segment, uint32_t name)
{
    uint32_t known = name < segment->geometry.name_capacity ? name : NAME_OTHER;
    return segment_at(segment, segment->geometry.names_at + known * (uint32_t)sizeof(struct name));
}

static inline bool segment_is_function(const struct segment *segment, uint32_t name)
{
    return load_relaxed(&segment_name(segment, name)->kind) == NAME_ADDRESS;
}

/* Of a function that has been too hot. A call of it that is open at a switch may lose its exit, and
 * samples then give its time. So only a timed call with both of its ends has a duration, and an
 * untimed one is not known to be open. */
static inline bool segment_is_partial(const struct segment *segment, uint32_t name)
{
    return load_relaxed(&segment_name(segment, name)->ready) > 1;
}

static inline struct block_link *segment_link(const struct segment *segment, uint32_t block)
{
    uint32_t index = block / BLOCK_BYTES;
    return segment_at(segment,
                      segment->geometry.links_at + index * (uint32_t)sizeof(struct block_link));
}

/* Collector only. False once a copy has taken more steps than any true segment could need. */
static inline bool segment_spend(struct segment *segment, uint64_t steps)
{
    segment->fuel = excess_u64(segment->fuel, steps);
    return segment->fuel != 0;
}

/* Collector only. To the budget, a call whose records were made has cost as much as a timed one. */
static inline void segment_note_call_rate(struct segment *segment, uint32_t name, uint64_t ns)
{
    if (!segment->call_rates)
        return;
    segment->call_rates[name & segment->call_rate_mask].timed++;
    segment->call_rates[name & segment->call_rate_mask].timed_ns += ns;
    segment->timed_calls++;
}

/* Whether so long a time since the last reading of the clock makes a stall; see estimate.h. */
static inline bool segment_is_stall(const struct segment *segment, uint64_t since_reading_ns)
{
    uint64_t tick_ns = segment->header->info.tick_ns;
    return tick_ns && since_reading_ns >= 2 * tick_ns;
}

/* A span reads the clock even when it is shed, so it need not wait for two slow ticks. */
static inline bool segment_is_stalled_span(const struct segment *segment, uint64_t duration_ns)
{
    return duration_ns >= 10 * NS_PER_MS || segment_is_stall(segment, duration_ns);
}

/* Lock-free stacks of blocks, for any thread. */
uint32_t segment_pop(struct segment *segment, uint64_t *list);
void segment_push(struct segment *segment, uint64_t *list, uint32_t block);

/* Lock-free. Gives `count` adjacent blocks with any contents, or 0. NEED_SPARE and NEED_STALL make
 * no system call. Single blocks go back with segment_free_block. */
uint32_t segment_take_blocks(struct segment *segment, uint32_t count, enum need need);
void segment_free_block(struct segment *segment, uint32_t block);

/* Lock-free, and safe to repeat: puts a name's text where readers find it. */
void segment_publish_name(struct segment *segment, uint32_t name, const struct name *entry,
                          const char *text);

/* Collector only. Stores that are noted take effect together at the commit, or not at all. */
void journal_note(struct segment *segment, uint64_t *field, uint64_t value);
void journal_move(struct segment *segment, uint64_t *to, uint64_t *from);
void journal_commit(struct segment *segment);

/* Finishes a commit that the collector was stopped in. */
void journal_recover(struct segment *segment);

/* Tells a reader of the live segment that the collector is running. */
static inline void segment_note_progress(struct segment *segment)
{
    bump_owned(&segment->header->progress);
    /* order(progress): release, or a reader could copy a change and see no sign of it. */
    __atomic_thread_fence(__ATOMIC_RELEASE);
}
