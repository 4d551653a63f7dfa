#include "core/format/weights.h"

/* Ticks that are further than so many standard deviations from the weights are in step with the
 * load. */
#define TICKS_MOST_DEVIATIONS 4
/* With more than so many times the weights' variance, they add too little to be worth that risk. */
#define TICKS_MOST_VARIANCE 8

/* The two estimates count by how sure each is. Weights are right on average on any load, and ticks
 * are not, so the weights decide whether the ticks are believed. */
double weights_blend_ticks(const struct weights *weights, uint64_t untimed, uint64_t tick_ns,
                           double *variance)
{
    if (weights->weighted_ns <= 0 || weights->share < 1 || !tick_ns)
        return 0;
    double others = weights->share / (double)max_u64(untimed, 1) - 1;
    double apart_ns = weights->ticked_ns - weights->weighted_ns;
    double doubt = max_double(*variance, others * weights->ticked_ns2);
    /* Long calls that were missed can only have made the weights too low. */
    double by_weights = apart_ns > 0 ? doubt : *variance;
    double by_ticks =
        (double)tick_ns * (max_double(weights->weighted_ns, weights->ticked_ns) + (double)tick_ns);
    bool is_believed = by_weights * TICKS_MOST_VARIANCE >= by_ticks &&
                       apart_ns * apart_ns <=
                           TICKS_MOST_DEVIATIONS * TICKS_MOST_DEVIATIONS * (by_weights + by_ticks);
    double trust = is_believed ? by_weights / (by_weights + by_ticks) : 0;
    *variance = doubt * (1 - trust);
    return trust * apart_ns;
}
