/* Finds the elements of an array by hash. The caller compares the candidates. */
#pragma once

#include "core/util/base.h"

/* All zero is empty. Free `entries`. */
struct lookup {
    struct lookup_entry {
        uint32_t hash;
        uint32_t index_plus_one;
    } * entries;
    uint32_t count, capacity;
};

/* Seeded at random in each process, since hosts choose what is hashed. */
uint32_t lookup_hash(const void *bytes, size_t length, uint64_t more);

/* The next index with that hash, or NONE. `step` starts at 0. */
uint32_t lookup_next(const struct lookup *lookup, uint32_t hash, uint32_t *step);

bool lookup_add(struct lookup *lookup, uint32_t hash, uint32_t index);
