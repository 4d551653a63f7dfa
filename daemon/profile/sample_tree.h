/* A profile's samples. A frame is told apart by its address and not by its name, which may be found
 * only later. Callers: views and exports. */
#pragma once

#include "core/format/items.h"
#include "core/format/sample_kind.h"
#include "util/array.h"
#include "util/hash_index.h"

struct sample_key {
    uint32_t parent; /* NONE for a thread */
    uint8_t type;    /* enum sample_node_type */
    uint8_t kind;    /* of sample, which is the same in a whole tree */
    uint16_t is_coarse;
    uint32_t name;    /* as `name` below, but for a frame with an address 0 */
    uint32_t module;  /* a frame's: its path and identity; with no address, as `detail` below. In
 samples of functions and of levels, or if it has no id, a thread's process */
    uint64_t address; /* in the module; or a thread's id, or a holder's plus one */
};

/* Names are scopes' indexes. Parents come before their children. */
struct sample_node {
    union {
        struct sample_key key;
        struct {
            uint32_t parent;
            uint8_t type, kind;
        };
    };
    uint32_t name;     /* of the thread, the scope or the function */
    uint32_t detail;   /* the thread's id, or the short name of the function's module */
    uint32_t line;     /* the innermost, or 0 */
    bool has_symbol;   /* or else a frame's name has been made from `start` or its address */
    bool is_remainder; /* it is the time that no sample stands for */
    uint8_t lack;      /* enum frame_lack */
    uint64_t start;    /* of the function, or 0 */

    uint32_t thread;  /* the node at the top */
    uint32_t scope;   /* the innermost; NAME_NONE if there is none */
    uint32_t holder;  /* the node of the lock's holder above it, or 0 */
    uint32_t process; /* of a thread: the first that had it */
    uint64_t samples, value;
    uint64_t variance, shrinkage; /* as in the item */
};

/* All zero is empty. */
struct samples {
    ARRAY(struct sample_node) nodes;
    struct hash_index lookup;
    bool is_by_name; /* frames lose their addresses */
};

/* The node with the key of `wanted`, added if need be. If it may not be, that is the node of the
 * same thread that stands for all others. NONE if memory is out. */
uint32_t samples_intern(struct samples *samples, struct sample_node wanted, bool may_add);

/* Merges the frames of each function, now and from now on, as the history of version 1 has them. */
bool samples_merge_by_name(struct samples *samples);

/* Several frames of the kernel that have no names are shown as one. */
static inline bool samples_is_repeat(const struct samples *samples, const struct sample_node *node)
{
    return node->type == SAMPLE_NODE_KERNEL &&
           samples->nodes.at[node->parent].type == SAMPLE_NODE_KERNEL && !node->has_symbol &&
           !samples->nodes.at[node->parent].has_symbol;
}

/* What a view of that kind weighs the node by: its samples, or their value. */
static inline uint64_t samples_weight(const struct sample_node *node)
{
    return sample_kinds[node->kind].is_shown_as_count ? node->samples : node->value;
}

/* All of a kind, in `samples` and `value`. */
struct sample_node samples_sum(const struct samples *samples, uint32_t kind);

void samples_free(struct samples *samples);
