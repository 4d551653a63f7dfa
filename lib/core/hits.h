/* Samples, as a tree whose paths run from a thread through its open scopes to the frames of its
 * stack, outermost first. Entries are only ever added. Collector only. */
#pragma once

#include "core/item.h"
#include "core/segment.h"

#define HIT_VALUE_MASK ((UINT64_C(1) << 40) - 1)

/* `value` is a thread's id, or a frame's address in the module that `name` describes. */
static inline uint64_t hit_key(enum hit_kind kind, uint32_t name, uint64_t value)
{
    return (uint64_t)kind << 60 | (uint64_t)name << 40 | (value & HIT_VALUE_MASK);
}

static inline struct item_hit hit_item(const struct hit *hit)
{
    return (struct item_hit){hit->parent, hit->key >> 60, hit->key >> 40 & (WORD_NAME_LIMIT - 1),
                             hit->key & HIT_VALUE_MASK, hit->samples};
}

/* The first `context` keys are the thread and its scopes. When memory runs short, a new stack
 * keeps only its innermost frames, and in the end none. */
void hits_add(struct segment *segment, const uint64_t *keys, uint32_t context, uint32_t count,
              uint64_t samples);
