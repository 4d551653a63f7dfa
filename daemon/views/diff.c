/* What changed, by scope, from a profile's baseline to the profile. */
#include "profile/significance.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/views.h"

#include <math.h>
#include <stdio.h>

/* Two histograms can differ by this much from their buckets alone. */
#define LEAST_FACTOR 1.05
#define SURE_STALL_NS (10 * NS_PER_MS)
/* In standard errors. Few will do, since chance that adds to one range takes from the next. */
#define SURE_GROWTH 2.0

/* In the order of the rows. */
enum verdict { VERDICT_CHANGED, VERDICT_NEW, VERDICT_VANISHED, VERDICT_NOISE };

struct change {
    const struct name_table *scopes;
    uint32_t scope;
    const struct stats *before, *after; /* NULL where it was not called */
    enum column metric; /* that of the request, or what stands in where that cannot be judged */
    enum verdict verdict;
    bool has_risen, has_failed, keeps_growing;
    double size; /* among those of its verdict */
};

struct diff {
    const struct profile *before, *after;
    const struct request *request;
    struct stats *before_sums, *after_sums;
    bool has_rates;
    double before_scale, after_scale; /* of sums: 1, or for rates 1 over the seconds */
    ARRAY(struct change) changes;
    uint32_t failures, compared;
};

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

static struct amount amount_of(const struct diff *diff, const struct change *change, bool is_after)
{
    const struct stats *stats = is_after ? change->after : change->before;
    struct amount amount = {(double)column_value(stats, change->metric),
                            column_error(stats, change->metric), 1};
    if (change->metric == COLUMN_CALLS)
        amount.error.variance = stats->calls_error * stats->calls_error;
    if (!diff->has_rates || !is_sum(change->metric))
        return amount;
    amount.scale = is_after ? diff->after_scale : diff->before_scale;
    /* How many calls fall into a range is chance too. Samples have that in their errors. */
    if (stats->calls && !diff->request->samples && !stats->calls_at_least)
        amount.error.variance += amount.value * amount.value / (double)stats->calls;
    return amount;
}

static double value_of(const struct diff *diff, const struct change *change, bool is_after)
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
    if (!change->before || !change->after || !is_known(change->before, metric) ||
        !is_known(change->after, metric) ||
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
    double from = value_of(diff, change, false), to = value_of(diff, change, true);
    bool counts = is_judged(request, change, metric);
    change->has_failed = counts && metric == request->diff.metric &&
                         request->diff.fail_over_ppm != UINT64_MAX &&
                         exceeds(diff, change, true, 1 + (double)request->diff.fail_over_ppm / 1e6);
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

static void judge(const struct diff *diff, struct change *change)
{
    const struct request *request = diff->request;
    const struct stats *before = change->before, *after = change->after;
    change->metric = request->diff.metric;
    if (!before || !after) {
        change->verdict = after ? VERDICT_NEW : VERDICT_VANISHED;
        change->size = (double)(after ? after : before)->total_ns;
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

static uint32_t name_of(const struct sample_node *node)
{
    return node->type >= SAMPLE_NODE_FRAME ? node->name : NAME_OTHER;
}

/* A function that replaces its blocks seems to grow by chance. Gives each total the variance of
 * that, which goes by the bytes that came and went, and those are at most what was allocated, or
 * twice what is resident. */
static void doubt_growth(const struct profile *profile, struct stats *sums, uint64_t interval)
{
    double resident_bytes = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++)
        resident_bytes += (double)profile->processes.at[i].resident_bytes;
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        if (node->samples && node->kind == SAMPLE_KIND_ALLOC)
            sums[name_of(node)].total_error.variance +=
                (double)node->value * (double)max_u64(node->value / node->samples, interval);
    }
    for (uint32_t i = 0; i < profile->names.list.count; i++) {
        double own = sums[i].self_error.variance;
        double churn = 2 * fmax(sums[i].total_error.variance - own, 0);
        if (resident_bytes > 0)
            churn = fmin(churn, 2 * resident_bytes * (double)interval);
        sums[i].total_error.variance = own + churn;
    }
}

/* By name. A function's own samples count as its calls, and their value as its self time. */
static struct stats *sums_of(const struct profile *profile, const struct request *request)
{
    if (!request->samples)
        return paths_sum(&profile->merged, profile->names.list.count);
    struct stats *sums = calloc(profile->names.list.count, sizeof *sums);
    /* A sample of the heap counts as all the blocks that it stands for. */
    uint64_t least_value = 0;
    for (uint32_t i = 0; sample_kinds[request->sample_kind].unit == SAMPLE_UNIT_BYTES &&
                         i < profile->processes.count;
         i++)
        least_value = max_u64(least_value, profile->processes.at[i].heap_interval);
    for (uint32_t i = 0; sums && i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        struct stats *sum = &sums[name_of(node)];
        if (!node->samples || node->kind != request->sample_kind)
            continue;
        sum->calls += node->samples;
        sum->total_ns = sum->self_ns += node->value;
        sum->self_error.variance +=
            node->variance
                ? (double)node->variance * KIB * KIB
                : (double)node->value * (double)max_u64(node->value / node->samples, least_value);
    }
    if (sums && is_level(request))
        doubt_growth(profile, sums, least_value);
    return sums;
}

static uint64_t length_ns(const struct profile *profile)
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

static int diff_open(struct diff *diff, const struct profile *profile,
                     const struct request *request)
{
    const struct name_table *old = &profile->baseline->names, *new = &profile->names;
    *diff = (struct diff){profile->baseline,
                          profile,
                          request,
                          sums_of(profile->baseline, request),
                          sums_of(profile, request),
                          has_rates(profile, request)};
    diff->before_scale = diff->has_rates ? 1e9 / (double)length_ns(diff->before) : 1;
    diff->after_scale = diff->has_rates ? 1e9 / (double)length_ns(diff->after) : 1;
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

static void diff_close(struct diff *diff)
{
    paths_free_sums(diff->before_sums, diff->before->names.list.count);
    paths_free_sums(diff->after_sums, diff->after->names.list.count);
    free(diff->changes.at);
}

/* A slip in a pattern, or a scope's new name, must not let every later change pass. */
static bool has_failed(const struct diff *diff)
{
    return diff->failures || (diff->request->diff.fail_over_ppm != UINT64_MAX && !diff->compared);
}

int diff_has_failed(const struct profile *profile, const struct request *request)
{
    struct diff diff;
    int error = diff_open(&diff, profile, request);
    diff_close(&diff);
    return error ? error : has_failed(&diff);
}

static const char *verdict_of(const struct change *change)
{
    static const char *const names[] = {"fell", "new", "vanished", "noise"};
    return change->has_risen ? "rose" : names[change->verdict];
}

static void put_side_json(struct json *json, const char *key, const struct profile *profile)
{
    json_open(json, key, '{');
    heading_put_window_json(json, profile);
    heading_put_warnings_json(json, profile);
    json_number(json, "length_ns", length_ns(profile));
    columns_put_totals_json(json, profile, &profile->merged);
    json_close(json, '}');
}

static void put_stats_json(struct json *json, const char *key, const struct stats *stats,
                           const struct request *request)
{
    if (!stats) {
        json_string(json, key, NULL);
        return;
    }
    json_open(json, key, '{');
    if (request->samples) {
        json_number(json, "samples", stats->calls);
        json_number(json, "value", stats->self_ns);
    } else {
        columns_put_numbers_json(json, stats);
    }
    json_close(json, '}');
}

int diff_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    struct diff diff;
    int error = diff_open(&diff, profile, request);
    json_string(json, "metric", request->samples ? "value" : column_field(request->diff.metric));
    if (request->samples) {
        json_string(json, "kind", sample_kinds[request->sample_kind].name);
        json_string(json, "unit", sample_kind_unit(request->sample_kind, false));
    }
    json_bool(json, "rates", diff.has_rates);
    json_bool(json, "failed", has_failed(&diff));
    put_side_json(json, "before", diff.before);
    put_side_json(json, "after", diff.after);
    json_open(json, "scopes", '[');
    for (uint32_t i = 0; i < diff.changes.count && i < request->limit; i++) {
        const struct change *change = &diff.changes.at[i];
        const struct name_entry *scope = &change->scopes->list.at[change->scope];
        json_open(json, NULL, '{');
        json_text(json, "name", scope->text, scope->length);
        json_string(json, "kind",
                    request->samples ? "function" : name_table_kind(change->scopes, change->scope));
        json_string(json, "verdict", verdict_of(change));
        if (change->metric != request->diff.metric)
            json_string(json, "metric", column_field(change->metric));
        if (change->keeps_growing)
            json_bool(json, "keeps_growing", true);
        json_bool(json, "failed", change->has_failed);
        put_stats_json(json, "before", change->before, request);
        put_stats_json(json, "after", change->after, request);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_number(json, "omitted", excess_u64(diff.changes.count, request->limit));
    diff_close(&diff);
    return error;
}

static struct shown spell_change(const struct diff *diff, const struct change *change)
{
    struct shown shown = {"-"};
    if (!change->before || !change->after || !is_known(change->before, change->metric) ||
        !is_known(change->after, change->metric))
        return shown;
    double from = value_of(diff, change, false);
    if (from == 0)
        return shown;
    double factor = value_of(diff, change, true) / from;
    snprintf(shown.text, sizeof shown.text, factor < 10 ? "%+.1f%%" : "x%.0f",
             factor < 10 ? 100 * (factor - 1) : factor);
    return shown;
}

/* A few slow calls before can hide from the mean that all the others have risen. */
static const char *spell_failure(const struct diff *diff, const struct change *change)
{
    double limit =
        value_of(diff, change, false) * (1 + (double)diff->request->diff.fail_over_ppm / 1e6);
    return value_of(diff, change, true) > limit ? "OVER THE LIMIT" : "USUAL CALLS OVER THE LIMIT";
}

static void add_verdict(struct grid *grid, const struct diff *diff, const struct change *change)
{
    bool is_idle = change->scopes->list.at[change->scope].kind == NAME_IDLE;
    grid_add(grid, change->metric == diff->request->diff.metric ? ""
                   : change->metric == COLUMN_CALLS             ? "calls "
                                                                : "total ");
    grid_append(grid, change->has_failed                            ? spell_failure(diff, change)
                      : change->keeps_growing                       ? "keeps growing"
                      : is_idle && change->verdict == VERDICT_NOISE ? "idle"
                                                                    : verdict_of(change));
}

static void add_value(struct grid *grid, const struct diff *diff, const struct change *change,
                      bool is_after)
{
    const struct request *request = diff->request;
    const struct stats *stats = is_after ? change->after : change->before;
    bool is_rate = diff->has_rates && is_sum(change->metric);
    if (!stats) {
        grid_add(grid, "-");
        return;
    }
    if (!is_rate && !request->samples) {
        column_add_cell(grid, stats, change->metric);
        return;
    }
    double value = value_of(diff, change, is_after);
    struct shown shown = request->samples ? units_value(request->sample_kind, round_u64(value))
                         : change->metric < COLUMN_TOTAL ? units_count(round_u64(value))
                                                         : units_time(round_u64(value));
    if (change->metric < COLUMN_TOTAL && value < 100)
        snprintf(shown.text, sizeof shown.text, "%.3g", value);
    grid_add(grid, request->samples ? "" : column_mark(stats, change->metric));
    grid_append(grid, shown.text);
    grid_append(grid, is_rate ? "/s" : "");
}

static void add_row(struct grid *grid, const struct diff *diff, const struct change *change)
{
    const struct name_entry *scope = &change->scopes->list.at[change->scope];
    const struct stats *sides[] = {change->before, change->after};
    grid->tone = change->has_failed                 ? TONE_ALARM
                 : change->verdict == VERDICT_NOISE ? TONE_FAINT
                                                    : TONE_PLAIN;
    grid_add_text(grid, 0, scope->text, scope->length);
    add_value(grid, diff, change, false);
    add_value(grid, diff, change, true);
    grid_add(grid, spell_change(diff, change).text);
    add_verdict(grid, diff, change);
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (sides[i])
            column_add_cell(grid, sides[i], COLUMN_CALLS);
        else
            grid_add(grid, "-");
    }
}

/* Of the rises that are shown as large and yet not judged to be, the largest. */
static const struct change *find_doubt(const struct diff *diff)
{
    const struct request *request = diff->request;
    bool has_limit = request->diff.fail_over_ppm != UINT64_MAX;
    double factor = has_limit ? 1 + (double)request->diff.fail_over_ppm / 1e6 : 2;
    const struct change *found = NULL;
    for (uint32_t i = 0; i < diff->changes.count; i++) {
        const struct change *change = &diff->changes.at[i];
        if (!is_judged(request, change, request->diff.metric) ||
            (has_limit ? change->has_failed : change->has_risen))
            continue;
        double one = amount_of(diff, change, true).scale;
        double rise = (value_of(diff, change, true) + one) / (value_of(diff, change, false) + one);
        found = rise > factor ? change : found;
        factor = fmax(factor, rise);
    }
    return found;
}

static void put_conclusion(const struct diff *diff, const struct screen *screen)
{
    const struct request *request = diff->request;
    const struct change *doubt = find_doubt(diff);
    const char *noun = request->samples ? "function" : "scope";
    bool has_limit = request->diff.fail_over_ppm != UINT64_MAX;
    if (doubt || has_limit)
        sink_puts(screen->sink, "\n");
    if (doubt)
        screen_say(
            screen, TONE_WARNING,
            "%s shows %s, but %s. For rare stalls, look at `--metric max` or `ringprof slow`.",
            doubt->scopes->list.at[doubt->scope].text, spell_change(diff, doubt).text,
            doubt->has_risen ? "is not surely over the limit"
                             : "chance or a few interrupted calls could explain that");
    if (has_limit && !diff->compared)
        screen_say(screen, TONE_ALARM, "No %s ran in both, so nothing was compared. That fails.",
                   noun);
    else if (has_limit)
        screen_say(screen, diff->failures ? TONE_ALARM : TONE_PLAIN,
                   "%s %s%s rose by more than %g%%, beyond noise.",
                   diff->failures ? units_count(diff->failures).text : "No", noun,
                   diff->failures > 1 ? "s" : "", (double)request->diff.fail_over_ppm / 1e4);
}

int diff_put_text(struct profile *profile, const struct request *request,
                  const struct screen *screen)
{
    char before[32];
    snprintf(before, sizeof before, "%s BEFORE", column_title(request->diff.metric));
    const struct grid_column columns[] = {
        {request->samples ? "FUNCTION" : "SCOPE", true},
        {before},
        {"AFTER"},
        {"CHANGE"},
        {"VERDICT", true},
        {request->samples ? "SAMPLES BEFORE" : "CALLS BEFORE", .spare = 1},
        {"AFTER", .spare = 1}};
    struct grid grid = {columns, COUNT_OF(columns)};
    struct diff diff;
    int error = diff_open(&diff, profile, request);
    for (uint32_t i = 0; i < diff.changes.count && i < request->limit; i++)
        add_row(&grid, &diff, &diff.changes.at[i]);
    sink_puts(screen->sink, "Before:\n");
    heading_put(screen, diff.before);
    sink_puts(screen->sink, "\nAfter:\n");
    heading_put(screen, diff.after);
    sink_puts(screen->sink, diff.changes.count ? "\n"
                            : request->samples ? "\nNo such function was sampled in either.\n"
                                               : "\nNo such scope ran in either.\n");
    int printing = grid_finish(&grid, screen);
    if (!request->samples)
        columns_put_estimates_note(
            screen, profile_has_estimates(diff.before) || profile_has_estimates(diff.after),
            profile_is_timed_only(diff.before) || profile_is_timed_only(diff.after));
    put_conclusion(&diff, screen);
    diff_close(&diff);
    return error ? error : printing;
}
