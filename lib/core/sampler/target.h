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
    /* Asked just before the calls, for which a seccomp filter might kill. Either may be NULL. */
    bool (*may_use_perf)(void), (*may_peek)(void);
    struct locked_memory *locked; /* NULL if our buffers are not charged to its user */
    pid_t reader;       /* if set, a thread that stands in for the main one, which has left */
    bool is_unreadable; /* each try would put a line into the kernel's log */
};

/* The id by which its memory and its mappings can be read. */
static inline pid_t target_reader(const struct target *target)
{
    return target->reader ? target->reader : target->pid;
}

static inline bool target_may_use_perf(const struct target *target)
{
    return !target->may_use_perf || target->may_use_perf();
}

static inline bool target_may_peek(const struct target *target)
{
    return !target->is_unreadable && (!target->may_peek || target->may_peek());
}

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
