#include "heap/draw.h"

#include <ringprof/heap.h>
#include <time.h>

/* While sampling is off, a thread looks again after so many bytes. */
#define IDLE_GAP_BYTES (64 * KIB)
/* A pool's first block has the address of the memory that the pool got from malloc. */
#define POOL_BIT ((uintptr_t)1 << 62)
#define FRACTION_BITS 16
#define LN_2 45426 /* with that many */

struct heap_hooks heap_hooks;
__thread struct heap_thread heap_thread;

static uint32_t next_random(struct heap_thread *own)
{
    struct timespec now;
    if (!own->random && clock_gettime(CLOCK_MONOTONIC, &now) == 0)
        own->random = (uintptr_t)own * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t)now.tv_nsec;
    own->random = own->random * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (uint32_t)(own->random >> 32) | 1;
}

/* In integers, so that the host's floating-point flags stay as they are. Squaring a number doubles
 * its logarithm, which gives that bit by bit. */
static uint64_t next_gap(struct heap_thread *own, uint64_t interval)
{
    uint32_t random = next_random(own), zeros = (uint32_t)__builtin_clz(random);
    uint64_t rest = (uint64_t)random << zeros, fraction = 0;
    for (int bit = 0; bit < FRACTION_BITS; bit++) {
        rest = rest * rest >> 31;
        fraction = fraction << 1 | rest >> 32;
        rest >>= rest >> 32;
    }
    uint64_t minus_log2 = ((uint64_t)(zeros + 1) << FRACTION_BITS) - fraction;
    return 1 + ((interval * minus_log2 >> FRACTION_BITS) * LN_2 >> FRACTION_BITS);
}

/* Thins a sample to a longer interval than it was `drawn` at. Its random byte stays with the ratio
 * of the two as its chance, and else another may fall into the `rest` of the block. */
static bool stays(struct heap_thread *own, uint64_t drawn, uint64_t interval, uint64_t rest)
{
    return next_random(own) < (drawn << 32) / interval || next_gap(own, interval) <= rest;
}

void heap_draw(uintptr_t block, size_t bytes)
{
    struct heap_thread *own = &heap_thread;
    uint64_t before = own->left, drawn = own->interval;
    own->interval = load_relaxed(&heap_hooks.interval);
    if (own->interval && !drawn) {
        drawn = own->interval;
        own->left = next_gap(own, drawn);
        if (heap_passes(bytes))
            return;
    }
    uint64_t rest = bytes - own->left;
    own->left = own->interval ? next_gap(own, own->interval) : IDLE_GAP_BYTES;
    own->left += own->left == before; /* see count_once in operators.c */
    uint64_t interval = block && own->interval ? max_u64(drawn, ringprof_heap_interval_(bytes)) : 0;
    if (interval && stays(own, drawn, interval, rest))
        ringprof_heap_sample_(block, bytes, interval);
    program_order(); /* no tail call: the collector finds the caller by this library's frames */
}

void ringprof_heap_alloc(const void *block, size_t bytes)
{
    if (block && !heap_passes(bytes))
        heap_draw((uintptr_t)block | POOL_BIT, bytes);
}

void ringprof_heap_free(const void *block)
{
    if (block && heap_may_be_sampled((uintptr_t)block | POOL_BIT))
        ringprof_heap_forget_((uintptr_t)block | POOL_BIT);
}
