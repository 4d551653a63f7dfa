/* Lists that keep the longest of the calls that they are offered. Collector only. */
#pragma once

#include "core/shm/segment.h"

/* A call as part of a timeline. */
struct passage {
    uint64_t start_ns;
    uint64_t duration_ns;
    float children_ns;
    uint32_t name, tid;
    uint16_t depth, flags;
};

/* A binary heap with the shortest first. In the segment, only `capacity` of the passages exist. */
struct longest {
    uint32_t count, capacity;
    uint64_t reserved[3];
    struct passage at[LONGEST_MOST];
};

/* For a list of our own, whose capacity has been set. */
void longest_add(struct longest *list, struct passage passage);

/* The rest is for lists in the segment. One is made when it is first needed; 0 is empty. */
void longest_offer(struct segment *segment, uint32_t *list, struct passage passage);

/* A shorter call would not be kept. */
uint64_t longest_least_ns(const struct segment *segment, uint32_t list);

const struct passage *longest_passages(const struct segment *segment, uint32_t list,
                                       uint32_t *count);
void longest_free(struct segment *segment, uint32_t *list);
