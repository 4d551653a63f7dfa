/* The process that is being sampled, and what the sampler needs from whoever runs it: the collector
 * inside that process, or `ringprof attach` from outside. Callers: all of the sampler. */
#pragma once

#include "core/shm/segment.h"
#include "core/unwind/unwind.h"

#include <sys/types.h>

struct target {
    pid_t pid; /* 0 for the caller's own */
    struct segment *segment;
    const struct unwind_cache *cache;
    /* The id of a name in the segment, or one below NAME_FIRST_FREE if there is no room. */
    uint32_t (*note_name)(struct target *target, const char *text, size_t length);
    /* False where a seccomp filter would kill for the calls. */
    bool may_use_perf, may_peek;
};

static inline uint32_t target_name(struct target *target, const char *text, size_t length)
{
    return (uint32_t)max_u64(target->note_name(target, text, length), NAME_OTHER);
}

/* Memory outside the segment counts against the cap by taking blocks that nobody will touch. */
static inline bool target_charge(const struct target *target, uint64_t bytes)
{
    return segment_take_blocks(target->segment, (uint32_t)((bytes + BLOCK_BYTES - 1) / BLOCK_BYTES),
                               NEED_PATH);
}
