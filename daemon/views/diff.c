/* What changed, by scope, from a profile's baseline to the profile. */
#include "analysis/changes.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/views.h"
#include "views/warnings.h"

#include <stdio.h>

int diff_has_failed(struct profile *profile, const struct request *request)
{
    struct diff diff;
    int error = changes_open(&diff, profile, request);
    changes_close(&diff);
    return error ? error : changes_have_failed(&diff);
}

static const char *verdict_of(const struct change *change)
{
    static const char *const names[] = {"fell", "new", "vanished", "noise"};
    return change->has_risen ? "rose" : names[change->verdict];
}

static void put_side_json(struct json *json, const char *key, const struct profile *profile,
                          const struct request *request)
{
    json_open(json, key, '{');
    heading_put_window_json(json, profile);
    warnings_put_json(json, profile, request->sample_kind);
    json_number(json, "length_ns", changes_length_ns(profile));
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
    int error = changes_open(&diff, profile, request);
    json_string(json, "metric", request->samples ? "value" : column_field(request->diff.metric));
    if (request->samples) {
        json_string(json, "kind", sample_kinds[request->sample_kind].name);
        json_string(json, "unit", sample_kind_unit(request->sample_kind, false));
    }
    json_bool(json, "rates", diff.has_rates);
    json_bool(json, "failed", changes_have_failed(&diff));
    put_side_json(json, "before", diff.before, request);
    put_side_json(json, "after", diff.after, request);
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
    changes_close(&diff);
    return error;
}

static struct shown spell_change(const struct diff *diff, const struct change *change)
{
    struct shown shown = {"-"};
    if (!changes_are_known(change, change->metric))
        return shown;
    double from = changes_value(diff, change, false);
    if (from == 0)
        return shown;
    double factor = changes_value(diff, change, true) / from;
    snprintf(shown.text, sizeof shown.text, factor < 10 ? "%+.1f%%" : "x%.0f",
             factor < 10 ? 100 * (factor - 1) : factor);
    return shown;
}

/* A few slow calls before can hide from the mean that all the others have risen. */
static const char *spell_failure(const struct diff *diff, const struct change *change)
{
    double limit = changes_value(diff, change, false) * diff->limit;
    return changes_value(diff, change, true) > limit ? "OVER THE LIMIT"
                                                     : "USUAL CALLS OVER THE LIMIT";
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
    bool is_rate = changes_is_rate(diff, change);
    if (!stats) {
        grid_add(grid, "-");
        return;
    }
    if (!is_rate && !request->samples) {
        column_add_cell(grid, stats, change->metric);
        return;
    }
    double value = changes_value(diff, change, is_after);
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

static void put_conclusion(const struct diff *diff, const struct screen *screen)
{
    const struct request *request = diff->request;
    const struct change *doubt = changes_find_doubt(diff);
    const char *noun = request->samples ? "function" : "scope";
    bool has_limit = diff->limit > 0;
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
                   diff->failures > 1 ? "s" : "", 100 * (diff->limit - 1));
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
    int error = changes_open(&diff, profile, request);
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
    changes_close(&diff);
    return error ? error : printing;
}
