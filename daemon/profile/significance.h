/* Tells a real change from what chance or a few interruptions explain. Callers: `diff`. */
#pragma once

#include "profile/stats.h"

/* Whether the mean, or with a rank that percentile, is surely more than `factor` times as high in
 * `higher` as in `lower`. Both have assigned calls. */
bool significance_is_exceeded(const struct stats *lower, const struct stats *higher,
                              uint32_t per_10000, double factor);

/* The same for two times that may be estimates. */
bool significance_time_is_exceeded(uint64_t lower_ns, struct uncertainty lower_error,
                                   uint64_t higher_ns, struct uncertainty higher_error,
                                   double factor);
