#include "analysis/significance.h"

#include <math.h>

/* In standard errors. A profile has hundreds of scopes, and none may cry wolf. */
#define SURE 4.0
/* The probes' own cost is taken out no better than this. */
#define LEAST_NS 20.0
/* The steady mean counts calls beyond this rank as if they were at it. */
#define STEADY_RANK 0.8

struct estimate {
    double ns, variance;
    double bias_ns; /* at most, from being timed among untimed calls */
};

static double count_of(const struct stats *stats)
{
    double count = 0;
    for (size_t i = 0; i < stats->bucket_count; i++)
        count += (double)stats->buckets[i].count;
    return count;
}

/* As many calls as would tell as much if each stood for itself alone. */
static double worth_of(const struct stats *stats)
{
    double count = count_of(stats);
    return count * count / (count + stats->weights.share);
}

static double bias_of(const struct stats *stats)
{
    return stats->total_error.bias_ns / (double)max_u64(stats_assigned_calls(stats), 1);
}

static uint32_t bucket_at(const struct stats *stats, double rank)
{
    size_t at = 0;
    for (; at + 1 < stats->bucket_count && rank > (double)stats->buckets[at].count; at++)
        rank -= (double)stats->buckets[at].count;
    return stats->buckets[at].index;
}

/* The mean with the calls above the rank `share` brought down to it, and how far off it may be. */
static struct estimate mean_up_to(const struct stats *stats, double share)
{
    double count = count_of(stats), sum = 0, squares = 0;
    uint32_t highest = bucket_at(stats, share * count);
    for (size_t i = 0; i < stats->bucket_count; i++) {
        double ns =
            (double)histogram_middle_ns((uint32_t)min_u64(stats->buckets[i].index, highest));
        sum += ns * (double)stats->buckets[i].count;
        squares += ns * ns * (double)stats->buckets[i].count;
    }
    double mean = sum / count, spread = fmax(squares / count - mean * mean, 0);
    return (struct estimate){mean, spread / fmax(worth_of(stats) - 1, 1) / (share * share),
                             bias_of(stats)};
}

/* By how many standard errors `higher` exceeds `factor` times `lower`; negative if it does not. */
static double lead(struct estimate lower, struct estimate higher, double factor)
{
    double error = sqrt(higher.variance + factor * factor * lower.variance);
    /* Two that are timed alike are off alike. */
    double bias_ns = fabs(higher.bias_ns - lower.bias_ns);
    return (higher.ns - bias_ns - fmax(factor * lower.ns, lower.ns + LEAST_NS)) / fmax(error, 1e-9);
}

/* A few interrupted calls can make up most of a mean, and so hide a change or feign one. Hence a
 * rise counts if the mean shows it beyond doubt; or if the steady mean does, and the mean does not
 * rule it out. */
static bool mean_is_exceeded(const struct stats *lower, const struct stats *higher, double factor)
{
    struct estimate low = mean_up_to(lower, 1), high = mean_up_to(higher, 1);
    low.ns = (double)lower->timed_ns / (double)stats_assigned_calls(lower);
    high.ns = (double)higher->timed_ns / (double)stats_assigned_calls(higher);
    return lead(low, high, factor) > SURE ||
           (lead(low, high, factor) > -SURE &&
            lead(mean_up_to(lower, STEADY_RANK), mean_up_to(higher, STEADY_RANK), factor) > SURE);
}

/* The highest that the percentile may truly be, or for a `side` of -1 the lowest. */
static double percentile_bound(const struct stats *stats, double share, double side)
{
    double count = worth_of(stats);
    double rank = count * share + side * (SURE / sqrt(2) * sqrt(count * share * (1 - share)) + 1);
    if (rank > count || rank < 1)
        return rank < 1 ? 0 : INFINITY;
    return (double)histogram_middle_ns(bucket_at(stats, rank * (count_of(stats) / count)));
}

bool significance_is_exceeded(const struct stats *lower, const struct stats *higher,
                              uint32_t per_10000, double factor)
{
    if (count_of(lower) < 1 || count_of(higher) < 1)
        return false;
    if (!per_10000)
        return mean_is_exceeded(lower, higher, factor);
    struct estimate low = {percentile_bound(lower, per_10000 / 1e4, 1), 0, bias_of(lower)};
    struct estimate high = {percentile_bound(higher, per_10000 / 1e4, -1), 0, bias_of(higher)};
    return lead(low, high, factor) > 0;
}

bool significance_amount_is_exceeded(struct amount lower, struct amount higher, double factor)
{
    double ratio = lower.scale / higher.scale, variance = ratio * ratio * lower.error.variance;
    /* A short range may have caught few events by chance, which also makes it seem sure. */
    if (ratio > 1)
        variance = fmax(variance, (ratio - 1) * higher.error.variance);
    double error = sqrt(higher.error.variance + factor * factor * variance);
    return higher.value - factor * ratio * lower.value >
           SURE * error + fabs(higher.error.bias_ns - ratio * lower.error.bias_ns);
}
