/* Scopes or samples as one plain tree, whose `self_ns` and `total_ns` hold nanoseconds or the
 * weights of samples. Callers: flame graphs, and the exports that list stacks. */
#pragma once

#include "profile/profile.h"

struct flame_tree_choice {
    bool samples;
    bool threads; /* each thread's name is a root */
    bool idle;    /* with the time of idle scopes */
    uint32_t sample_kind;
    bool has_counts; /* samples weigh their values whatever their kind, and `calls` counts them */
    bool has_lines;  /* a frame with a line gets a numbered name, whose number is the line's id */
    bool has_ids;    /* a thread's name is followed by its id */
};

/* Spans overlap, so they are left out. Adds the threads' names to the profile's scopes. Call
 * paths_free whatever this gives. */
int flame_tree_make(struct paths *stacks, struct profile *profile, struct flame_tree_choice choice);

/* Folds the smallest paths into their parents until `most` are left, whose stacks and names take
 * about `most_bytes`. Roots go to `(other)`. */
int flame_tree_fold(struct paths *stacks, struct flame_tree_choice choice,
                    const struct name_table *scopes, uint64_t most, uint64_t most_bytes);

/* The next path that is not hidden, depth first from 0; NONE after the last. */
uint32_t flame_tree_next(const struct paths *stacks, uint32_t path);
