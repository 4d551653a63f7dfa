/* Allocates small objects in the segment by size class. Freed ones wait for the next of their
 * size. Callers: the collector. */
#pragma once

#include "core/shm/segment.h"

/* `bytes` is a power of two from 32 up, or the size of an octave; or, if it is never freed, an odd
 * multiple of 8. Gives zeroed memory, or 0. */
uint32_t slab_take(struct segment *segment, uint32_t bytes, enum need need);
void slab_free(struct segment *segment, uint32_t offset, uint32_t bytes);

/* The same for slow calls and what they are made from, which have a tenth of the segment. It gives
 * 0 once `percent` of that is in use, and takes 0 back. */
uint32_t slab_take_slow(struct segment *segment, uint32_t bytes, uint32_t percent);
void slab_free_slow(struct segment *segment, uint32_t offset, uint32_t bytes);

static inline bool slab_slow_is_under(const struct segment *segment, uint32_t percent)
{
    return (uint64_t)segment->header->slow_bytes * 1000 <
           (uint64_t)segment->geometry.bytes * percent;
}

/* Whether threads should share histograms from now on. */
bool slab_is_short(const struct segment *segment);
