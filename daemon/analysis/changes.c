#include "analysis/changes.h"

#include "analysis/function_sums.h"
#include "analysis/significance.h"
#include "profile/namesakes.h"

#include <math.h>

/* Two histograms can differ by this much from their buckets alone. */
#define LEAST_FACTOR 1.05
#define SURE_STALL_NS (10 * NS_PER_MS)
/* In standard errors. Few will do, since chance that adds to one range takes from the next. */
#define SURE_GROWTH 2.0
/* Without a limit, a rise of this factor that is not sure is worth a word. */
#define DOUBT_FACTOR 2

static const struct stats *if_called(const struct stats *sums, uint32_t scope)
{
    const struct stats *stats = scope == NONE ? NULL : &sums[scope];
    return stats && (stats->calls || stats->open || stats->total_ns) ? stats : NULL;
}

/* Whether it grows with the length of the range, unlike the figures of single calls. */
static bool is_sum(enum column metric)
{
    return metric < COLUMN_MIN && metric != COLUMN_OPEN;
}

static bool is_level(const struct request *request)
{
    return request->samples && sample_kind_is_level(request->sample_kind);
}

bool changes_is_rate(const struct diff *diff, const struct change *change)
{
    return diff->has_rates && is_sum(change->metric);
}

static struct amount amount_of(const struct diff *diff, const struct change *change, bool is_after)
{
    const struct stats *stats = is_after ? change->after : change->before;
    struct amount amount = {(double)column_value(stats, change->metric),
                            column_error(stats, change->metric), 1};
    if (change->metric == COLUMN_CALLS)
        amount.error.variance = stats->calls_error * stats->calls_error;
    if (!changes_is_rate(diff, change))
        return amount;
    amount.scale = is_after ? diff->after_scale : diff->before_scale;
    /* How many calls fall into a range is chance too. Samples have that in their errors. */
    if (stats->calls && !diff->request->samples && !stats->calls_at_least)
        amount.error.variance += amount.value * amount.value / (double)stats->calls;
    return amount;
}

double changes_value(const struct diff *diff, const struct change *change, bool is_after)
{
    struct amount amount = amount_of(diff, change, is_after);
    return amount.value * amount.scale;
}

/* Whether that side is surely more than `factor` times the other. */
static bool exceeds(const struct diff *diff, const struct change *change, bool is_after,
                    double factor)
{
    const struct stats *higher = is_after ? change->after : change->before;
    const struct stats *lower = is_after ? change->before : change->after;
    if (change->metric == COLUMN_MEAN || column_rank(change->metric))
        return significance_is_exceeded(lower, higher, column_rank(change->metric), factor);
    /* An untimed call is seen for sure only if it stalls, so a shorter maximum may be too low. */
    if (change->metric == COLUMN_MAX && lower->untimed && higher->max_ns < SURE_STALL_NS)
        return false;
    return significance_amount_is_exceeded(amount_of(diff, change, !is_after),
                                           amount_of(diff, change, is_after), factor);
}

/* Of a function that was too hot, only the times that samples give are more than lower bounds. */
static bool is_known(const struct stats *stats, enum column metric)
{
    return column_exists(stats, metric) && !stats->time_at_least &&
           (!stats->calls_at_least || uncertainty_exists(column_error(stats, metric)));
}

bool changes_are_known(const struct change *change, enum column metric)
{
    return change->before && change->after && is_known(change->before, metric) &&
           is_known(change->after, metric);
}

static bool has_enough(const struct request *request, const struct stats *stats, enum column metric)
{
    return stats->calls_at_least ||
           (metric < COLUMN_TOTAL ? stats->calls : stats_timed_calls(stats)) >=
               request->diff.min_calls;
}

/* To wait longer for work is no fault. And for a sum, few calls on one side are the change. */
static bool is_judged(const struct request *request, const struct change *change,
                      enum column metric)
{
    if (!changes_are_known(change, metric) ||
        change->scopes->list.at[change->scope].kind == NAME_IDLE)
        return false;
    bool before = has_enough(request, change->before, metric);
    bool after = has_enough(request, change->after, metric);
    return is_sum(metric) ? before || after : before && after;
}

static void judge_by(const struct diff *diff, struct change *change, enum column metric)
{
    const struct request *request = diff->request;
    change->metric = metric;
    double from = changes_value(diff, change, false), to = changes_value(diff, change, true);
    bool counts = is_judged(request, change, metric);
    change->has_failed = counts && metric == request->diff.metric && diff->limit > 0 &&
                         exceeds(diff, change, true, diff->limit);
    change->has_risen =
        change->has_failed || (counts && to > from && exceeds(diff, change, true, LEAST_FACTOR));
    bool is_sure =
        change->has_risen || (counts && to < from && exceeds(diff, change, false, LEAST_FACTOR));
    double one = amount_of(diff, change, true).scale;
    change->verdict = is_sure ? VERDICT_CHANGED : VERDICT_NOISE;
    change->size = is_sure ? fabs(log((to + one) / (from + one))) : fabs(to - from);
}

static bool has_grown(const struct request *request, const struct stats *stats)
{
    return stats->calls >= request->diff.min_calls &&
           (double)stats->total_ns > SURE_GROWTH * sqrt(stats->total_error.variance);
}

/* For what only one side has. A call is a fact, but a function may have missed its samples on the
 * other side by chance, so the errors of the two must not overlap. */
static bool is_surely_absent(const struct diff *diff, const struct change *change)
{
    if (!diff->request->samples)
        return true;
    bool is_new = change->after;
    const struct stats *stats = is_new ? change->after : change->before;
    uint64_t error = is_new ? diff->after_errors[stats - diff->after_sums]
                            : diff->before_errors[stats - diff->before_sums];
    uint64_t unseen = function_sums_unseen(is_new ? diff->before : diff->after,
                                           diff->request->sample_kind, stats);
    double ratio = diff->before_scale / diff->after_scale;
    return (double)excess_u64(stats->self_ns, error) >
           (double)unseen * (is_new ? ratio : 1 / ratio);
}

static void judge(const struct diff *diff, struct change *change)
{
    const struct request *request = diff->request;
    const struct stats *before = change->before, *after = change->after;
    change->metric = request->diff.metric;
    if (!before || !after) {
        change->verdict = !is_surely_absent(diff, change) ? VERDICT_NOISE
                          : after                         ? VERDICT_NEW
                                                          : VERDICT_VANISHED;
        change->size = (double)(after ? after : before)->total_ns *
                       (after ? diff->after_scale : diff->before_scale);
        return;
    }
    judge_by(diff, change, request->diff.metric);
    /* Where too little is known of single calls, their number or their time may still tell. */
    if (!is_judged(request, change, change->metric) && !request->samples) {
        struct change other = *change;
        judge_by(diff, &other,
                 before->calls_at_least || after->calls_at_least ? COLUMN_TOTAL : COLUMN_CALLS);
        *change = other.verdict == VERDICT_CHANGED ? other : *change;
    }
    /* Over ranges, a level's values are its growth, of which a steady leak has as much in each. */
    if (is_level(request) && diff->has_rates && !change->has_risen && has_grown(request, before) &&
        has_grown(request, after)) {
        change->keeps_growing = change->has_risen = true;
        change->verdict = VERDICT_CHANGED;
        change->size = log((double)after->total_ns);
    }
    if (change->scopes->list.at[change->scope].kind == NAME_IDLE)
        change->size = -1;
}

static int compare_changes(const void *first, const void *second)
{
    const struct change *a = first, *b = second;
    int order = compare_u64(a->verdict, b->verdict);
    order = order ? order : (a->size < b->size) - (a->size > b->size);
    return order ? order : compare_u64(a->scope, b->scope);
}

static int add_change(struct diff *diff, struct change change)
{
    const struct name_entry *scope = &change.scopes->list.at[change.scope];
    if ((!change.before && !change.after) || change.scope == NAME_UNTIMED ||
        !request_matches(diff->request, scope->text, scope->length))
        return 0;
    judge(diff, &change);
    if (!array_push(&diff->changes, change))
        return -ENOMEM;
    diff->failures += change.has_failed;
    diff->compared += change.before && change.after && scope->kind != NAME_IDLE;
    return 0;
}

static uint32_t twin_of(const struct name_table *scopes, uint32_t scope,
                        const struct name_table *others)
{
    return scope < NAME_FIRST_FREE ? scope : name_table_find(others, &scopes->list.at[scope]);
}

/* By name. */
static struct stats *sums_of(const struct profile *profile, const struct request *request,
                             uint64_t **errors)
{
    return request->samples ? function_sums_make(profile, request->sample_kind, errors)
                            : paths_sum(&profile->merged, profile->names.list.count);
}

uint64_t changes_length_ns(const struct profile *profile)
{
    struct interval interval = profile_interval(profile);
    return max_u64(interval.to_unix_ns - interval.from_unix_ns, 1);
}

/* Whether its work set its length, and not whoever asked for it. */
static bool is_whole_run(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.at[i].state < PROCESS_EXITED)
            return false;
    }
    return !profile_is_window(profile);
}

/* Of two whole runs the slower is also the longer, which rates would hide. And without a range, a
 * level is what is held at the end. */
static bool has_rates(const struct profile *profile, const struct request *request)
{
    return is_level(request) ? profile_is_window(profile)
                             : !is_whole_run(profile) || !is_whole_run(profile->baseline);
}

int changes_open(struct diff *diff, struct profile *profile, const struct request *request)
{
    const struct name_table *old = &profile->baseline->names, *new = &profile->names;
    *diff = (struct diff){profile->baseline, profile, request,
                          .has_rates = has_rates(profile, request)};
    if (request->samples && !(namesakes_follow(profile, profile->baseline) &&
                              namesakes_follow(profile->baseline, profile)))
        return -ENOMEM;
    diff->before_sums = sums_of(diff->before, request, &diff->before_errors);
    diff->after_sums = sums_of(diff->after, request, &diff->after_errors);
    if (request->diff.fail_over_ppm != UINT64_MAX)
        diff->limit = 1 + (double)request->diff.fail_over_ppm / 1e6;
    diff->before_scale = diff->has_rates ? 1e9 / (double)changes_length_ns(diff->before) : 1;
    diff->after_scale = diff->has_rates ? 1e9 / (double)changes_length_ns(diff->after) : 1;
    int error = diff->before_sums && diff->after_sums ? 0 : -ENOMEM;
    for (uint32_t scope = NAME_OTHER; scope < new->list.count && !error; scope++)
        error =
            add_change(diff, (struct change){new, scope,
                                             if_called(diff->before_sums, twin_of(new, scope, old)),
                                             if_called(diff->after_sums, scope)});
    for (uint32_t scope = NAME_OTHER; scope < old->list.count && !error; scope++) {
        if (twin_of(old, scope, new) == NONE)
            error =
                add_change(diff, (struct change){old, scope, if_called(diff->before_sums, scope)});
    }
    if (diff->changes.count)
        qsort(diff->changes.at, diff->changes.count, sizeof *diff->changes.at, compare_changes);
    return error;
}

void changes_close(struct diff *diff)
{
    paths_free_sums(diff->before_sums, diff->before->names.list.count);
    paths_free_sums(diff->after_sums, diff->after->names.list.count);
    free(diff->before_errors);
    free(diff->after_errors);
    free(diff->changes.at);
}

/* A slip in a pattern, or a scope's new name, must not let every later change pass. */
bool changes_have_failed(const struct diff *diff)
{
    return diff->failures || (diff->limit > 0 && !diff->compared);
}

const struct change *changes_find_doubt(const struct diff *diff)
{
    const struct request *request = diff->request;
    double factor = diff->limit > 0 ? diff->limit : DOUBT_FACTOR;
    const struct change *found = NULL;
    for (uint32_t i = 0; i < diff->changes.count; i++) {
        const struct change *change = &diff->changes.at[i];
        if (!is_judged(request, change, request->diff.metric) ||
            (diff->limit > 0 ? change->has_failed : change->has_risen))
            continue;
        double one = amount_of(diff, change, true).scale;
        double rise =
            (changes_value(diff, change, true) + one) / (changes_value(diff, change, false) + one);
        found = rise > factor ? change : found;
        factor = fmax(factor, rise);
    }
    return found;
}
