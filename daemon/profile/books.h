/* Holds a profile's samples against the kernel's counts, and tells how far they may be off.
 * Callers: profile_finish, views and exports. */
#pragma once

#include "profile/profile.h"

#define NOT_SAMPLED "(not sampled)"

/* The sum over all processes of one of their numbers. */
#define BOOKS_SUM(profile, field) books_sum(profile, offsetof(struct process_info, field))
uint64_t books_sum(const struct profile *profile, size_t offset);

/* For each kind of time, adds a stack of one frame for what no sample stands for. */
bool books_balance(struct profile *profile);

/* The same for the CPU time of one process, in samples. */
uint64_t books_missed_samples(const struct process_info *info);

/* The value of that frame, or 0 if there is none. */
uint64_t books_remainder(const struct profile *profile, uint32_t kind);

/* Half of the width of a 95% interval for the value of a sum of nodes. */
uint64_t books_error(const struct profile *profile, const struct sample_node *sum);
