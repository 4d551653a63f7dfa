/* Chooses the blocks that are sampled: those in which a random byte falls, with exponential gaps
 * between those bytes. Callers: the hooks. */
#pragma once

#include "core/util/base.h"
#include "heap/link.h"

#define HOOK __attribute__((visibility("default")))

/* The bounds of this library's code. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char etext[] __attribute__((visibility("hidden")));

extern struct heap_hooks heap_hooks;

extern __thread struct heap_thread {
    uint64_t left;     /* bytes up to the next sample */
    uint64_t interval; /* the mean of that gap, or 0 if sampling was off when it was drawn */
    uint64_t random;
} heap_thread __attribute__((tls_model("initial-exec")));

/* Counts the bytes, unless they reach the end of the gap. */
HOT_INLINE bool heap_passes(size_t bytes)
{
    uint64_t left = heap_thread.left;
    if (unlikely(bytes >= left))
        return false;
    heap_thread.left = left - bytes;
    return true;
}

/* For a block that has not passed. It may be 0, and is then not sampled. */
void heap_draw(uintptr_t block, size_t bytes);

HOT_INLINE bool heap_may_be_sampled(uintptr_t block)
{
    return unlikely(load_relaxed(&heap_hooks.filter[heap_filter_index(block)]));
}

HOT_INLINE uint32_t heap_hold(void *block)
{
    return heap_may_be_sampled((uintptr_t)block) ? ringprof_heap_hold_((uintptr_t)block)
                                                 : HEAP_NO_ENTRY;
}

HOT_INLINE void heap_release(uint32_t entry, void *block, size_t bytes)
{
    if (entry != HEAP_NO_ENTRY)
        ringprof_heap_release_(entry, (uintptr_t)block, bytes);
}

/* musl makes the rest of the family from malloc, and has no unwind tables. So the hook that the
 * program has called counts the block, and one inside it lets all pass. */
HOT_INLINE uint64_t pause_counting(void)
{
    uint64_t left = heap_thread.left;
    heap_thread.left = UINT64_MAX;
    return left;
}

HOT_INLINE void *resume_counting(uint64_t left, void *block, size_t bytes)
{
    heap_thread.left = left;
    if (block && !heap_passes(bytes))
        heap_draw((uintptr_t)block, bytes);
    return block;
}
