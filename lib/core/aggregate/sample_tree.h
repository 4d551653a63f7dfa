/* Stores samples in trees whose paths run from a thread through its open scopes to the frames of
 * its stack. Nodes are never removed. Callers: sources of samples, on the collector. */
#pragma once

#include "core/format/items.h"
#include "core/shm/sample_node.h"

struct item_sample sample_tree_item(const struct segment *segment,
                                    const struct sample_tree_node *node);

struct sample {
    uint32_t kind;
    uint64_t count, value; /* how many samples it stands for, and what they are worth together */
    const uint64_t *keys;  /* the thread, its scopes, and then the frames */
    uint32_t first_frame, key_count;
    const uint64_t *coarse_frames; /* if set, the same stack in fewer distinct frames */
    uint32_t coarse_count;
    uint64_t variance; /* of a value in bytes, in square KiB */
};

/* Every source of samples calls this. When memory runs short, a new stack is kept coarse, then
 * only its innermost frame is, and in the end none. Gives the node that it ended at, or 0. */
uint32_t sample_tree_add(struct segment *segment, const struct sample *sample);

/* Adds a sample's numbers to the node that the last gave, or with a `sign` of -1 takes them out. */
void sample_tree_change(struct segment *segment, uint32_t at, const struct sample *sample,
                        int sign);
