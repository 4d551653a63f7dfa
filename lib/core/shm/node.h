/* A node of a call tree as it lies in the segment, with its histogram. Callers: the drain. */
#pragma once

#include "core/format/histogram.h"

struct octave {
    uint32_t next; /* in rising order */
    uint32_t index;
    uint64_t counts[OCTAVE_BUCKETS];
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
