/* Finds an array's elements by hash; the caller compares the candidates. Callers: any thread. */
#pragma once

#include "core/util/base.h"

/* All zero is empty. Free `entries`. */
struct hash_index {
    struct hash_index_entry {
        uint32_t hash;
        uint32_t index_plus_one;
    } * entries;
    uint32_t count, capacity;
};

/* Seeded at random in each process, since hosts choose what is hashed. */
uint32_t hash_index_hash(const void *bytes, size_t length, uint64_t more);

/* The next index with that hash, or NONE. `step` starts at 0. */
uint32_t hash_index_next(const struct hash_index *lookup, uint32_t hash, uint32_t *step);

bool hash_index_add(struct hash_index *lookup, uint32_t hash, uint32_t index);
