/* A profile's scopes or samples as one plain tree, for flame graphs and for the formats that list
 * stacks. Its paths' `self_ns` and `total_ns` count nanoseconds, or samples. */
#pragma once

#include "profile/profile.h"

struct stacks_choice {
    bool samples;
    bool threads; /* each thread's name is a root */
    bool idle;    /* with the time of idle scopes */
};

/* Spans overlap, so they are left out. Adds the threads' names to the profile's scopes. Call
 * paths_free whatever this gives. */
int stacks_make(struct paths *stacks, struct profile *profile, struct stacks_choice choice);

/* Folds the smallest paths into their parents until `most` are left, whose stacks and names take
 * about `most_bytes`. A path that is gone has `merged` at NONE; roots go to `(other)`. */
int stacks_fold(struct paths *stacks, const struct scopes *scopes, uint64_t most,
                uint64_t most_bytes);

/* The next path that is not gone, depth first from 0; NONE after the last. */
uint32_t stacks_next(const struct paths *stacks, uint32_t path);

/* The CPU time that one sample stands for. */
uint64_t stacks_sample_ns(const struct profile *profile);
