/* The statistics of a set of calls: a path's, or all of one name's. Callers: all that reads a
 * profile. */
#pragma once

#include "core/format/histogram.h"
#include "core/format/weights.h"

/* Time off the processor, and with timers an estimate of the time on it. */
struct pauses {
    uint64_t blocked_ns, preempted_ns, sampled_ns;
};

/* How far off an estimated time may be: by chance, and by what does not average out. */
struct uncertainty {
    double variance, bias_ns;
};

/* All zero is empty. */
struct stats {
    uint64_t calls; /* finished, whether timed or not */
    uint64_t untimed, open;
    uint64_t timed_ns; /* of the finished calls, but for the unassigned ones */
    uint64_t total_ns, self_ns;
    uint64_t idle_ns; /* the part of the total that was spent waiting for work */
    uint64_t min_ns, max_ns;
    uint64_t flags;      /* enum node_flag */
    uint64_t watched_ns; /* the part of the total during which the thread was being sampled */
    struct pauses own_pauses, pauses; /* in the self time, and in the total */
    uint64_t unassigned;    /* untimed calls of which neither the path nor the time is known */
    struct weights weights; /* their `untimed` is not kept up */
    struct uncertainty total_error, self_error;
    double calls_error;  /* of a function that is PARTIAL_ESTIMATED */
    bool calls_at_least; /* of one that is PARTIAL_TOO_HOT: `calls` are only those that were seen */
    bool time_at_least;  /* and so is its time, for want of samples */
    struct bucket *buckets;
    size_t bucket_count;
};

static inline uint64_t stats_timed_calls(const struct stats *stats)
{
    return excess_u64(stats->calls, stats->untimed);
}

/* Those that the mean and the percentiles are of. */
static inline uint64_t stats_assigned_calls(const struct stats *stats)
{
    return excess_u64(stats->calls, stats->unassigned);
}

static inline bool uncertainty_exists(struct uncertainty error)
{
    return error.variance > 0 || error.bias_ns > 0;
}

/* With a `sign` of -1 it takes `more` out. */
void uncertainty_add(struct uncertainty *sum, struct uncertainty more, int sign);

/* Half of the width of a 95% interval. */
uint64_t uncertainty_ns(struct uncertainty error);

void stats_add_pauses(struct pauses *sum, struct pauses more);

/* False if memory is out. */
bool stats_add(struct stats *sum, const struct stats *more);

/* Takes out an earlier state of the same calls. */
void stats_subtract(struct stats *stats, const struct stats *earlier);

/* There must be an assigned call. */
uint64_t stats_percentile_ns(const struct stats *stats, uint32_t per_10000);

void stats_free(struct stats *stats);
