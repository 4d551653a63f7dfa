/* What libringprof-heap and libringprof know of each other. They come from one build. Callers:
 * those two. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HEAP_FILTER_BYTES 65536
#define HEAP_NO_ENTRY UINT32_MAX
#define HEAP_SAME_SIZE SIZE_MAX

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

/* The interval at which a block of that size is to be sampled now. All of these keep errno. */
uint64_t ringprof_heap_interval_(size_t bytes);
void ringprof_heap_sample_(uintptr_t block, size_t bytes, uint64_t interval);
void ringprof_heap_forget_(uintptr_t block);

/* Around a call that may free the block, after which another thread may get its address. The first
 * gives its entry, or HEAP_NO_ENTRY. `bytes` is its size afterwards, and 0 if it is gone. */
uint32_t ringprof_heap_hold_(uintptr_t block);
void ringprof_heap_release_(uint32_t entry, uintptr_t block, size_t bytes);
#pragma GCC visibility pop
