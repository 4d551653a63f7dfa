/* A view of a segment, its blocks, and its journal.
 *
 * The daemon runs the collector's code on copies of segments that anybody may have written. Two
 * rules make that safe: every offset is masked into the mapping, and every loop that follows
 * offsets spends fuel. */
#pragma once

#include "core/layout.h"
#include "core/ration.h"

/* A copy is mapped this far past its mask, which covers the largest object. */
#define SEGMENT_SLACK_BYTES (128 * KIB)

/* How a memory cap is divided. What is not in `bytes` is left for the host's private memory. */
struct geometry {
    uint32_t bytes;
    uint32_t name_capacity;
    uint32_t text_capacity;
    uint32_t slot_capacity;
    uint32_t queue_capacity; /* full chunks that may wait for the collector */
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
    struct demand *demands;
    uint32_t demand_mask;
    uint64_t timed_calls, timed_spans;    /* the first includes the second */
    uint64_t timeline_spans, timeline_ns; /* the ended spans that this pass has given a timeline */
    /* While the records of a turn of the resting functions are drained: how many calls each of
     * theirs stands for, and what each record has cost beyond a scope's. Otherwise 0. */
    struct {
        uint32_t weight, cost_ns;
    } turn;
    /* Makes the segment accessible up to `bytes`. NULL if all of it is. */
    bool (*open)(struct segment *segment, uint32_t bytes);
};

/* What memory is wanted for. Each need gives way to those after it. */
enum need { NEED_SPARE, NEED_PATH, NEED_THREAD, NEED_VITAL };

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

static inline struct name *segment_name(const struct segment *segment, uint32_t name)
{
    uint32_t known = name < segment->geometry.name_capacity ? name : NAME_OTHER;
    return segment_at(segment, segment->geometry.names_at + known * (uint32_t)sizeof(struct name));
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
static inline void segment_note_demand(struct segment *segment, uint32_t name, uint64_t ns)
{
    if (!segment->demands)
        return;
    segment->demands[name & segment->demand_mask].timed++;
    segment->demands[name & segment->demand_mask].timed_ns += ns;
    segment->timed_calls++;
}

/* Lock-free stacks of blocks, for any thread. */
uint32_t segment_pop(struct segment *segment, uint64_t *list);
void segment_push(struct segment *segment, uint64_t *list, uint32_t block);

/* Lock-free. Gives `count` adjacent blocks with any contents, or 0. NEED_SPARE makes no system
 * call. Single blocks go back with segment_free_block. */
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
