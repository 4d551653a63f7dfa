/* Log-linear buckets of nanoseconds: exact below 32, then 16 to an octave. The middle of a bucket
 * is within 1/32 of every value in it. Callers: the drain and the profile. */
#pragma once

#include "core/util/base.h"

#define OCTAVE_BUCKETS 16
#define HISTOGRAM_OCTAVES 61
#define HISTOGRAM_BUCKETS (HISTOGRAM_OCTAVES * OCTAVE_BUCKETS)

/* Sparse histograms are arrays of these, in rising order of index. */
struct bucket {
    uint32_t index;
    uint64_t count;
};

static inline uint32_t histogram_index(uint64_t ns)
{
    uint32_t shift = (63 ^ (uint32_t)__builtin_clzll(ns | OCTAVE_BUCKETS)) - 4;
    return shift * OCTAVE_BUCKETS + (uint32_t)(ns >> shift);
}

static inline uint32_t histogram_shift(uint32_t index)
{
    return index < OCTAVE_BUCKETS ? 0 : index / OCTAVE_BUCKETS - 1;
}

static inline uint64_t histogram_lowest_ns(uint32_t index)
{
    uint32_t shift = histogram_shift(index);
    return (uint64_t)(index - shift * OCTAVE_BUCKETS) << shift;
}

static inline uint64_t histogram_middle_ns(uint32_t index)
{
    return histogram_lowest_ns(index) + (UINT64_C(1) << histogram_shift(index)) / 2;
}

/* The value at nearest rank `per_10000` / 10,000. `count` is at least 1. */
uint64_t histogram_percentile_ns(const struct bucket *buckets, size_t count, uint32_t per_10000);
