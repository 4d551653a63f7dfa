/* Tells a real change from what chance or a few interruptions explain. Callers: changes. */
#pragma once

#include "profile/stats.h"

/* Whether the mean, or with a rank that percentile, is surely more than `factor` times as high in
 * `higher` as in `lower`. Both have assigned calls. */
bool significance_is_exceeded(const struct stats *lower, const struct stats *higher,
                              uint32_t per_10000, double factor);

/* A count, a time or a number of bytes, and how far off it may be. */
struct amount {
    double value;
    struct uncertainty error;
    double scale; /* what it is multiplied by to be compared: for a rate, 1 over its seconds */
};

/* The same for two amounts. */
bool significance_amount_is_exceeded(struct amount lower, struct amount higher, double factor);
