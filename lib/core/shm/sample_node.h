/* A node of the sample tree. Callers: the collector, or a replay. */
#pragma once

#include "core/format/items.h"
#include "core/shm/segment.h"

#define SAMPLE_DETAIL_MASK ((UINT64_C(1) << 40) - 1)
/* In a frame's detail: the address is its function's start, and stands for any in it. */
#define SAMPLE_IS_COARSE (UINT64_C(1) << 39)

struct sample_tree_node {
    uint64_t key;
    uint64_t samples;
    uint32_t parent;
    uint32_t id;    /* from 1 */
    uint32_t chain; /* in its bucket */
    uint32_t next;  /* in order of id */
    uint64_t value, variance;
};

/* `detail` is a thread's id, or a frame's address in the module that `name` describes. */
static inline uint64_t sample_key(enum sample_node_type type, uint32_t name, uint64_t detail)
{
    return (uint64_t)type << 60 | (uint64_t)name << 40 | (detail & SAMPLE_DETAIL_MASK);
}

static inline enum sample_node_type sample_key_type(uint64_t key)
{
    return (enum sample_node_type)(key >> 60);
}

/* Of any but a thread's key. */
static inline struct item_sample sample_key_item(uint64_t key)
{
    return (struct item_sample){.type = key >> 60,
                                key >> 40 & (WORD_NAME_LIMIT - 1),
                                key & (SAMPLE_IS_COARSE - 1),
                                .is_coarse = (key & SAMPLE_IS_COARSE) != 0};
}
