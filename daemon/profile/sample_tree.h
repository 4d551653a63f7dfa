/* A profile's samples, with the frames of one function merged. Callers: views and exports. */
#pragma once

#include "core/format/sample_kind.h"
#include "util/array.h"
#include "util/hash_index.h"

/* Names are scopes' indexes. Parents come before their children. */
struct sample_node {
    uint32_t parent; /* NONE for a thread */
    uint32_t type;   /* enum sample_node_type */
    uint32_t name;   /* of the thread, the scope or the function */
    uint32_t detail; /* the thread's id, or the name of the function's module */

    uint32_t kind;   /* of sample, which is the same in a whole tree */
    uint32_t thread; /* the node at the top */
    uint32_t scope;  /* the innermost; NAME_NONE if there is none */
    uint32_t depth;
    uint32_t process; /* of a thread: the first that had it */
    uint64_t samples, value;
};

/* All zero is empty. */
struct samples {
    ARRAY(struct sample_node) nodes;
    struct hash_index lookup;
};

/* The node with the first five fields of `wanted`, added if need be. If it may not be, that is the
 * node of the same thread that stands for all others. NONE if memory is out. */
uint32_t samples_intern(struct samples *samples, struct sample_node wanted, bool may_add);

/* What a view of that kind weighs the node by: its samples, or their value. */
static inline uint64_t samples_weight(const struct sample_node *node)
{
    return sample_kinds[node->kind].is_shown_as_count ? node->samples : node->value;
}

/* All of a kind, in `samples` and `value`. */
struct sample_node samples_sum(const struct samples *samples, uint32_t kind);

void samples_free(struct samples *samples);
