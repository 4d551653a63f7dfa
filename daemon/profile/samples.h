/* A profile's samples: the hits of every process, with the frames of one function merged. */
#pragma once

#include "profile/array.h"
#include "profile/lookup.h"

/* Names are scopes' indexes. Parents come before their children. */
struct sample_node {
    uint32_t parent; /* NONE for a thread */
    uint32_t kind;   /* enum hit_kind */
    uint32_t name;   /* of the thread, the scope or the function */
    uint32_t detail; /* the thread's id, or the name of the function's module */

    uint32_t thread; /* the node at the top */
    uint32_t scope;  /* the innermost; NAME_NONE if there is none */
    uint32_t depth;
    uint32_t process; /* of a thread: the first that had it */
    uint64_t samples;
};

/* All zero is empty. */
struct samples {
    ARRAY(struct sample_node) nodes;
    struct lookup lookup;
};

/* The node with the first four fields of `wanted`, added if need be. If it may not be, that is the
 * node of the same thread that stands for all others. NONE if memory is out. */
uint32_t samples_intern(struct samples *samples, struct sample_node wanted, bool may_add);

void samples_free(struct samples *samples);
