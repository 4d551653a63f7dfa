/* Keeps a user's perf buffers from using up that user's locked memory. Callers: the sampler.
 *
 * Many kernels charge the first 516 KiB for each processor to a count that the user's io_uring
 * buffers and MSG_ZEROCOPY are held against too, and no call tells whether this one does. So where
 * that could be more than a third of the limit, all of the user's samplers share a third. It is
 * divided into units, and a sampler has one for as long as it has bound that unit's name in the
 * abstract namespace of sockets; so those of a process that dies come free by themselves. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

#define LOCKED_MOST_UNITS 64

/* All zero is one that has none. */
struct locked_memory {
    uint64_t used_bytes;
    uint64_t unit_bytes; /* 0 if there is no need to share */
    uid_t uid;           /* for whom that was worked out */
    uint32_t unit_count;
    int sockets[LOCKED_MOST_UNITS];
};

/* Whether the caller would have to share. */
bool locked_memory_is_shared(void);

/* False if that would take more than the first `thirds` of the user's share. */
bool locked_memory_take(struct locked_memory *memory, uint64_t bytes, uint32_t thirds);
void locked_memory_give_back(struct locked_memory *memory, uint64_t bytes);
