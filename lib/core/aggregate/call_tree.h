/* Finds, adds and merges the nodes of call trees. Callers: the collector. */
#pragma once

#include "core/format/weights.h"
#include "core/shm/thread_slot.h"

#define TABLE_LOG_MASK UINT32_C(31)
#define TABLE_MOST_PROBES 64

static inline uint32_t tree_table_slots(uint32_t table)
{
    return table ? UINT32_C(1) << (table & TABLE_LOG_MASK) : 0;
}

static inline uint32_t *tree_table_slot(const struct segment *segment, uint32_t table,
                                        uint32_t index)
{
    uint32_t slot = index & ((UINT32_C(1) << (table & TABLE_LOG_MASK)) - 1);
    uint32_t offset = (table & ~TABLE_LOG_MASK) + slot * (uint32_t)sizeof(uint32_t);
    return (uint32_t *)(void *)(segment->base + (offset & (segment->mask | 4)));
}

/* The slot that holds the name, or the empty one where it belongs. Names are numbered in order of
 * first use, so the first probe keeps siblings together; the stride keeps runs from piling up. */
HOT_INLINE uint32_t *tree_probe(const struct segment *segment, uint32_t table, uint32_t name)
{
    uint32_t stride = (name * UINT32_C(0x9e3779b1)) >> 11 | 1;
    for (uint32_t i = 0; i < TABLE_MOST_PROBES; i++) {
        uint32_t *slot = tree_table_slot(segment, table, name + i * stride);
        if (!*slot || segment_node(segment, *slot)->name == name)
            return slot;
    }
    return NULL;
}

/* The child of that name, or 0. */
HOT_INLINE uint32_t tree_find(const struct segment *segment, const struct node *parent,
                              uint32_t name)
{
    const uint32_t *slot = parent->table ? tree_probe(segment, parent->table, name) : NULL;
    return slot ? *slot : 0;
}

/* The child of that name, made if need be. At the cap it is the child `(other)`, and if even that
 * has no room, 0. With `may_pool` a new child shares its histogram when memory is short. */
uint32_t tree_child(struct segment *segment, struct node *parent, uint32_t name, bool may_pool);

/* The counter for untimed calls of a name: that of its node under the root's `(untimed)`, or if
 * there is no room the name's own. */
uint64_t *tree_untimed(struct segment *segment, struct node *root, uint32_t name);

/* The node's weights, which are zero if it has none. */
struct weights tree_weights(const struct segment *segment, const struct node *node);

/* Notes in the journal that `more` is added to them. False if there is no memory for them. */
bool tree_add_weights(struct segment *segment, struct node *node, const struct weights *more);

/* The node's octave of that index, made if need be; NULL at the cap. */
struct octave *tree_octave(struct segment *segment, struct node *node, uint32_t index);

/* Each node remembers four octaves, each as a tag in the top five bits plus an eighth of its
 * offset. */
static inline uint32_t tree_octave_tag(uint32_t bucket)
{
    return ~(bucket / (4 * OCTAVE_BUCKETS)) << 27;
}

/* An eighth of the offset of that bucket's octave, or more than any segment has. */
static inline uint32_t tree_cached_octave(const struct node *node, uint32_t bucket)
{
    return node->octave_cache[bucket / OCTAVE_BUCKETS % 4] - tree_octave_tag(bucket);
}

/* Adds the whole tree under `from` to the one under `to`, and frees it. */
__attribute__((nonnull)) void tree_absorb(struct segment *segment, struct node *to,
                                          struct node *from);

/* Steps through a tree, parents first, without recursion. */
struct tree_cursor {
    uint32_t depth;
    struct {
        struct node *node;
        uint32_t next_slot;
    } path[MAX_DEPTH + 1];
};

void tree_cursor_start(struct tree_cursor *cursor, struct node *root);

/* Goes down to the next child of the current node; NULL if it has no more. */
struct node *tree_cursor_down(struct segment *segment, struct tree_cursor *cursor);

/* Starts or stops counting the time for which the thread is sampled, after a drain up to then. */
void sampled_time_switch(struct segment *segment, struct slot *slot, bool on, uint64_t now_ns);
