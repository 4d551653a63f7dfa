/* A bounded heap that keeps the longest calls that it is offered. Callers: the slow log. */
#pragma once

#include "core/shm/segment.h"

/* A call as part of a timeline. */
struct slice {
    uint64_t start_ns;
    uint64_t duration_ns;
    float children_ns;
    uint32_t name, tid;
    uint16_t depth, flags;
};

/* A binary heap with the shortest first. In the segment, only `capacity` of the slices exist. */
struct top_k {
    uint32_t count, capacity;
    uint64_t reserved[3];
    struct slice at[MOST_SLICES];
};

/* For a list of our own, whose capacity has been set. */
void top_k_add(struct top_k *list, struct slice slice);

/* The rest is for lists in the segment. One is made when it is first needed; 0 is empty. */
void top_k_offer(struct segment *segment, uint32_t *list, struct slice slice);

/* A shorter call would not be kept. */
uint64_t top_k_least_ns(const struct segment *segment, uint32_t list);

const struct slice *top_k_slices(const struct segment *segment, uint32_t list, uint32_t *count);
void top_k_free(struct segment *segment, uint32_t *list);
