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

/* In the order of the rows. */
enum verdict { VERDICT_CHANGED, VERDICT_NEW, VERDICT_VANISHED, VERDICT_NOISE };

struct change {
    const struct name_table *scopes;
    uint32_t scope;
    const struct stats *before, *after; /* NULL where it was not called */
    enum verdict verdict;
    bool has_risen, has_failed;
    double size; /* among those of its verdict */
};

struct diff {
    const struct profile *before, *after;
    const struct request *request;
    struct stats *before_sums, *after_sums;
    ARRAY(struct change) changes;
    uint32_t failures, compared;
};

static const struct stats *if_called(const struct stats *sums, uint32_t scope)
{
    const struct stats *stats = scope == NONE ? NULL : &sums[scope];
    return stats && (stats->calls || stats->open || stats->total_ns) ? stats : NULL;
}

static bool exceeds(const struct request *request, const struct stats *lower,
                    const struct stats *higher, double factor)
{
    enum column metric = request->diff.metric;
    if (metric == COLUMN_MEAN || column_rank(metric))
        return significance_is_exceeded(lower, higher, column_rank(metric), factor);
    if (metric == COLUMN_CALLS)
        return (double)higher->calls - higher->calls_error >
               factor * ((double)lower->calls + lower->calls_error);
    /* An untimed call is seen for sure only if it stalls, so a shorter maximum may be too low. */
    if (metric == COLUMN_MAX && lower->untimed && higher->max_ns < SURE_STALL_NS)
        return false;
    return significance_time_is_exceeded(column_value(lower, metric), column_error(lower, metric),
                                         column_value(higher, metric), column_error(higher, metric),
                                         factor);
}

static bool has_enough(const struct request *request, const struct stats *stats)
{
    return column_exists(stats, request->diff.metric) &&
           (request->diff.metric < COLUMN_TOTAL ? stats->calls : stats_timed_calls(stats)) >=
               request->diff.min_calls;
}

/* To wait longer for work is no fault. */
static bool is_judged(const struct request *request, const struct change *change)
{
    return change->before && change->after && has_enough(request, change->before) &&
           has_enough(request, change->after) &&
           change->scopes->list.at[change->scope].kind != NAME_IDLE;
}

static void judge(const struct request *request, struct change *change)
{
    const struct stats *before = change->before, *after = change->after;
    if (!before || !after) {
        change->verdict = after ? VERDICT_NEW : VERDICT_VANISHED;
        change->size = (double)(after ? after : before)->total_ns;
        return;
    }
    double from = (double)column_value(before, request->diff.metric);
    double to = (double)column_value(after, request->diff.metric);
    bool counts = is_judged(request, change);
    change->has_failed =
        counts && request->diff.fail_over_ppm != UINT64_MAX &&
        exceeds(request, before, after, 1 + (double)request->diff.fail_over_ppm / 1e6);
    change->has_risen = change->has_failed ||
                        (counts && to > from && exceeds(request, before, after, LEAST_FACTOR));
    bool is_sure =
        change->has_risen || (counts && to < from && exceeds(request, after, before, LEAST_FACTOR));
    change->verdict = is_sure ? VERDICT_CHANGED : VERDICT_NOISE;
    change->size = is_sure ? fabs(log((to + 1) / (from + 1))) : fabs(to - from);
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
    judge(diff->request, &change);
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
        struct stats *sum = &sums[node->type >= SAMPLE_NODE_FRAME ? node->name : NAME_OTHER];
        if (!node->samples || node->kind != request->sample_kind)
            continue;
        sum->calls += node->samples;
        sum->total_ns = sum->self_ns += node->value;
        sum->self_error.variance +=
            (double)node->value * (double)max_u64(node->value / node->samples, least_value);
    }
    return sums;
}

static int diff_open(struct diff *diff, const struct profile *profile,
                     const struct request *request)
{
    const struct name_table *old = &profile->baseline->names, *new = &profile->names;
    *diff = (struct diff){profile->baseline, profile, request, sums_of(profile->baseline, request),
                          sums_of(profile, request)};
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

static struct shown spell_change(const struct change *change, enum column metric)
{
    struct shown shown = {"-"};
    double from = change->before ? (double)column_value(change->before, metric) : 0;
    if (from == 0 || !change->after || !column_exists(change->after, metric))
        return shown;
    double factor = (double)column_value(change->after, metric) / from;
    snprintf(shown.text, sizeof shown.text, factor < 10 ? "%+.1f%%" : "x%.0f",
             factor < 10 ? 100 * (factor - 1) : factor);
    return shown;
}

/* A few slow calls before can hide from the mean that all the others have risen. */
static const char *spell_failure(const struct change *change, const struct request *request)
{
    double limit = (double)column_value(change->before, request->diff.metric) *
                   (1 + (double)request->diff.fail_over_ppm / 1e6);
    return (double)column_value(change->after, request->diff.metric) > limit
               ? "OVER THE LIMIT"
               : "USUAL CALLS OVER THE LIMIT";
}

static void add_row(struct grid *grid, const struct change *change, const struct request *request)
{
    enum column metric = request->diff.metric;
    const struct name_entry *scope = &change->scopes->list.at[change->scope];
    const struct stats *sides[] = {change->before, change->after};
    grid->tone = change->has_failed                 ? TONE_ALARM
                 : change->verdict == VERDICT_NOISE ? TONE_FAINT
                                                    : TONE_PLAIN;
    grid_add_text(grid, 0, scope->text, scope->length);
    for (size_t i = 0; i < 4; i++) {
        if (i == 2) {
            grid_add(grid, spell_change(change, metric).text);
            grid_add(grid, change->has_failed ? spell_failure(change, request)
                           : scope->kind == NAME_IDLE && change->verdict == VERDICT_NOISE
                               ? "idle"
                               : verdict_of(change));
        }
        if (sides[i % 2] && request->samples && i < 2)
            grid_add(grid, units_value(request->sample_kind, sides[i]->self_ns).text);
        else if (sides[i % 2])
            column_add_cell(grid, sides[i % 2], i < 2 ? metric : COLUMN_CALLS);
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
        if (!is_judged(request, change) || (has_limit ? change->has_failed : change->has_risen))
            continue;
        double rise = ((double)column_value(change->after, request->diff.metric) + 1) /
                      ((double)column_value(change->before, request->diff.metric) + 1);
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
            doubt->scopes->list.at[doubt->scope].text,
            spell_change(doubt, request->diff.metric).text,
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
        add_row(&grid, &diff.changes.at[i], request);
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
