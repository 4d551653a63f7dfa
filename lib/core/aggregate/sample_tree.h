/* Stores samples in trees whose paths run from a thread through its open scopes to the frames of
 * its stack. Nodes are only ever added. Callers: sources of samples, on the collector. */
#pragma once

#include "core/format/items.h"
#include "core/shm/segment.h"

#define SAMPLE_DETAIL_MASK ((UINT64_C(1) << 40) - 1)
/* In a frame's detail: the address is its function's start, and stands for any in it. */
#define SAMPLE_IS_COARSE (UINT64_C(1) << 39)

struct sample_tree_node {
    uint64_t key;
    uint64_t samples;
    uint32_t parent, id; /* ids count from 1 */
    uint32_t chain;      /* in its bucket */
    uint32_t next;       /* in order of id */
    uint64_t value;      /* not in segments of version 1 */
};

/* `detail` is a thread's id, or a frame's address in the module that `name` describes. */
static inline uint64_t sample_key(enum sample_node_type type, uint32_t name, uint64_t detail)
{
    return (uint64_t)type << 60 | (uint64_t)name << 40 | (detail & SAMPLE_DETAIL_MASK);
}

struct item_sample sample_tree_item(const struct segment *segment,
                                    const struct sample_tree_node *node);

struct sample {
    uint32_t kind;
    uint64_t count, value; /* how many samples it stands for, and what they are worth together */
    const uint64_t *keys;  /* the thread, its scopes, and then the frames */
    uint32_t first_frame, key_count;
    const uint64_t *coarse_frames; /* if set, the same stack in fewer distinct frames */
    uint32_t coarse_count;
};

/* Every source of samples calls this. When memory runs short, a new stack is kept coarse, then
 * only its innermost frame is, and in the end none. */
void sample_tree_add(struct segment *segment, const struct sample *sample);
