/* What libringprof-heap and libringprof know of each other. They come from one build. Callers:
 * those two. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HEAP_FILTER_BYTES 65536

struct heap_hooks {
    uint64_t interval; /* the mean bytes between samples, or 0; the collector sets it */
    uintptr_t code_from, code_to;
    bool are_in_effect; /* the program's malloc is theirs */
    /* How many sampled blocks have each hash. So most frees need to look no further. */
    uint8_t filter[HEAP_FILTER_BYTES];
};

/* Neighbours share a cache line. */
static inline size_t heap_filter_index(uintptr_t block)
{
    return (block >> 4 ^ block >> 20) % HEAP_FILTER_BYTES;
}

#pragma GCC visibility push(default)
void ringprof_heap_offer_(struct heap_hooks *hooks);

/* `interval` is the mean of the gap that has led to this block. Both keep errno. */
void ringprof_heap_sample_(uintptr_t block, size_t bytes, uint64_t interval);
void ringprof_heap_forget_(uintptr_t block);
#pragma GCC visibility pop
