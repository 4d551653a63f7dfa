/* The sums that a path's estimates rest on. A call that is timed with probability 1/w stands for
 * w calls. Those weights match a name's exact count only on average, so readers share out the
 * remainder. Sums merge by adding, and a window is a difference. Callers: the drain and the
 * profile. */
#pragma once

#include "core/util/base.h"

/* Segments and snapshots hold these in this order. All zero: every call was timed. */
struct weights {
    uint64_t untimed; /* how many of the path's calls were not timed themselves */
    /* Sums of w(w-1) over its timed calls: alone, times the duration, and times that squared. */
    double share, share_ns, share_ns2;
    double calls_variance; /* under `(untimed)`: of a count that is PARTIAL_ESTIMATED */
    /* Two independent estimates of the time in its untimed calls, stalls aside: by the weights, and
     * by the kernel's ticks that fell inside those calls. Both are 0 where ticks are not seen. What
     * the ticks in a stall exceed it by goes to the second, and what they lack to the first. */
    double weighted_ns, ticked_ns;
    /* The same ticks, each times the duration of its call if that was unusually long. It shows what
     * the timed calls may have missed. */
    double ticked_ns2;
};

/* Rounding must not leave a sum below 0. */
static inline double weights_sum(double sum, double more, int sign)
{
    return sign > 0 ? sum + more : sum > more ? sum - more : 0;
}

/* With a `sign` of -1 it takes `more` out. */
static inline void weights_add(struct weights *sum, const struct weights *more, int sign)
{
    sum->untimed =
        sign > 0 ? sum->untimed + more->untimed : excess_u64(sum->untimed, more->untimed);
    sum->share = weights_sum(sum->share, more->share, sign);
    sum->share_ns = weights_sum(sum->share_ns, more->share_ns, sign);
    sum->share_ns2 = weights_sum(sum->share_ns2, more->share_ns2, sign);
    sum->calls_variance = weights_sum(sum->calls_variance, more->calls_variance, sign);
    sum->weighted_ns = weights_sum(sum->weighted_ns, more->weighted_ns, sign);
    sum->ticked_ns = weights_sum(sum->ticked_ns, more->ticked_ns, sign);
    sum->ticked_ns2 = weights_sum(sum->ticked_ns2, more->ticked_ns2, sign);
}

/* Gives zeros for sums that cannot be true, NaNs among them. */
static inline struct weights weights_check(struct weights untrusted)
{
    const double sums[] = {untrusted.share,          untrusted.share_ns,    untrusted.share_ns2,
                           untrusted.calls_variance, untrusted.weighted_ns, untrusted.ticked_ns,
                           untrusted.ticked_ns2};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        if (!(sums[i] >= 0 && sums[i] < 1e80))
            return (struct weights){untrusted.untimed};
    }
    return untrusted;
}

/* Gives what the ticks add to the time that `weights` give that many untimed calls, and lowers the
 * variance of that time. For any thread. */
double weights_blend_ticks(const struct weights *weights, uint64_t untimed, uint64_t tick_ns,
                           double *variance);
