#include "profile/stats.h"

#include "core/format/items.h"

#include <math.h>
#include <stdlib.h>

static bool add_buckets(struct stats *sum, const struct bucket *more, size_t more_count)
{
    struct bucket both[HISTOGRAM_BUCKETS];
    size_t count = 0, ours = 0, theirs = 0;
    if (!more_count)
        return true;
    if (!sum->bucket_count) {
        struct bucket *copy = realloc(sum->buckets, more_count * sizeof *copy);
        sum->buckets = copy ? memcpy(copy, more, more_count * sizeof *copy) : sum->buckets;
        sum->bucket_count = copy ? more_count : 0;
        return copy;
    }
    while (ours < sum->bucket_count || theirs < more_count) {
        uint32_t our_index = ours < sum->bucket_count ? sum->buckets[ours].index : UINT32_MAX;
        uint32_t their_index = theirs < more_count ? more[theirs].index : UINT32_MAX;
        struct bucket next = {(uint32_t)min_u64(our_index, their_index), 0};
        if (ours < sum->bucket_count && our_index == next.index)
            next.count += sum->buckets[ours++].count;
        if (their_index == next.index)
            next.count += more[theirs++].count;
        both[count++] = next;
    }
    struct bucket *buckets =
        count == sum->bucket_count ? sum->buckets : realloc(sum->buckets, count * sizeof *buckets);
    if (!buckets)
        return false;
    sum->buckets = memcpy(buckets, both, count * sizeof *buckets);
    sum->bucket_count = count;
    return true;
}

void uncertainty_add(struct uncertainty *sum, struct uncertainty more, int sign)
{
    sum->variance = fmax(sum->variance + sign * more.variance, 0);
    sum->bias_ns = fmax(sum->bias_ns + sign * more.bias_ns, 0);
}

uint64_t uncertainty_ns(struct uncertainty error)
{
    return round_u64(ceil(1.96 * sqrt(error.variance) + error.bias_ns));
}

/* With a `sign` of -1 it takes `more` out. */
static void add_estimates(struct stats *sum, const struct stats *more, int sign)
{
    weights_add(&sum->weights, &more->weights, sign);
    uncertainty_add(&sum->total_error, more->total_error, sign);
    uncertainty_add(&sum->self_error, more->self_error, sign);
    sum->calls_error = fmax(sum->calls_error + sign * more->calls_error, 0);
}

void stats_add_pauses(struct pauses *sum, struct pauses more)
{
    sum->blocked_ns += more.blocked_ns;
    sum->preempted_ns += more.preempted_ns;
    sum->sampled_ns += more.sampled_ns;
}

bool stats_add(struct stats *sum, const struct stats *more)
{
    if (stats_assigned_calls(more)) {
        sum->min_ns = stats_assigned_calls(sum) ? min_u64(sum->min_ns, more->min_ns) : more->min_ns;
        sum->max_ns = max_u64(sum->max_ns, more->max_ns);
    }
    sum->calls += more->calls;
    sum->untimed += more->untimed;
    sum->unassigned += more->unassigned;
    sum->open += more->open;
    sum->timed_ns += more->timed_ns;
    sum->total_ns += more->total_ns;
    sum->self_ns += more->self_ns;
    sum->idle_ns += more->idle_ns;
    sum->watched_ns += more->watched_ns;
    stats_add_pauses(&sum->own_pauses, more->own_pauses);
    stats_add_pauses(&sum->pauses, more->pauses);
    sum->flags |= more->flags;
    sum->calls_at_least |= more->calls_at_least;
    sum->time_at_least |= more->time_at_least;
    add_estimates(sum, more, 1);
    return add_buckets(sum, more->buckets, more->bucket_count);
}

static void subtract_buckets(struct stats *stats, const struct stats *earlier)
{
    size_t kept = 0, theirs = 0;
    for (size_t ours = 0; ours < stats->bucket_count; ours++) {
        struct bucket bucket = stats->buckets[ours];
        while (theirs < earlier->bucket_count && earlier->buckets[theirs].index < bucket.index)
            theirs++;
        if (theirs < earlier->bucket_count && earlier->buckets[theirs].index == bucket.index)
            bucket.count = excess_u64(bucket.count, earlier->buckets[theirs].count);
        if (bucket.count)
            stats->buckets[kept++] = bucket;
    }
    stats->bucket_count = kept;
}

/* An extreme that is no new record is known from its bucket only. Earlier threads are taken out one
 * by one, so it may have been narrowed before, to a bucket that has been emptied since. */
static void narrow_extremes(struct stats *stats, const struct stats *earlier)
{
    if (!stats_assigned_calls(earlier) || !stats->bucket_count)
        return;
    uint64_t mean_ns = stats->timed_ns / max_u64(stats_assigned_calls(stats), 1);
    uint32_t lowest = stats->buckets[0].index,
             highest = stats->buckets[stats->bucket_count - 1].index;
    uint64_t low_ns = histogram_middle_ns(lowest), high_ns = histogram_middle_ns(highest);
    bool is_whole = !(stats->flags & (NODE_POOLED | NODE_PARTIAL_HISTOGRAM));
    if (stats_assigned_calls(stats) == 1)
        low_ns = high_ns = mean_ns;
    if (stats->max_ns <= earlier->max_ns || (is_whole && histogram_index(stats->max_ns) > highest))
        stats->max_ns = max_u64(min_u64(max_u64(high_ns, mean_ns), stats->max_ns), stats->min_ns);
    if (stats->min_ns >= earlier->min_ns || (is_whole && histogram_index(stats->min_ns) < lowest))
        stats->min_ns = min_u64(max_u64(min_u64(low_ns, mean_ns), stats->min_ns), stats->max_ns);
}

void stats_subtract(struct stats *stats, const struct stats *earlier)
{
#define SUBTRACT(field) stats->field = excess_u64(stats->field, earlier->field)
    SUBTRACT(calls);
    SUBTRACT(untimed);
    SUBTRACT(unassigned);
    SUBTRACT(timed_ns);
    SUBTRACT(total_ns);
    SUBTRACT(watched_ns);
    SUBTRACT(own_pauses.blocked_ns);
    SUBTRACT(own_pauses.preempted_ns);
    SUBTRACT(own_pauses.sampled_ns);
#undef SUBTRACT
    add_estimates(stats, earlier, -1);
    subtract_buckets(stats, earlier);
    narrow_extremes(stats, earlier);
}

uint64_t stats_percentile_ns(const struct stats *stats, uint32_t per_10000)
{
    uint64_t calls = stats_assigned_calls(stats);
    /* The last rank is known exactly. */
    if (calls < 10000 && calls * per_10000 > (calls - 1) * 10000)
        return stats->max_ns;
    uint64_t ns = stats->bucket_count
                      ? histogram_percentile_ns(stats->buckets, stats->bucket_count, per_10000)
                      : stats->timed_ns / max_u64(calls, 1);
    return min_u64(max_u64(ns, stats->min_ns), stats->max_ns);
}

void stats_free(struct stats *stats)
{
    free(stats->buckets);
}
