/* The samples of each function in the form of a scope's statistics, so that both are compared
 * alike. Callers: changes. */
#pragma once

#include "profile/profile.h"

/* By name. A function's own samples count as its calls, and their value as its self time. `errors`
 * gets half of the width of a 95% interval for each value, and is the caller's to free. NULL if
 * memory is out. */
struct stats *function_sums_make(const struct profile *profile, uint32_t kind, uint64_t **errors);

/* The most that a function with no samples in the profile may truly have had. `elsewhere` is what
 * another profile has of it. */
uint64_t function_sums_unseen(const struct profile *profile, uint32_t kind,
                              const struct stats *elsewhere);
