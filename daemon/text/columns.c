#include "text/columns.h"

#include "core/format/parse_value.h"
#include "text/heading.h"
#include "text/units.h"

#include <string.h>
#include <strings.h>

static const struct {
    const char *field, *title;
    uint32_t per_10000;
} figures[] = {
    [FIGURE_CALLS] = {"calls", "CALLS"},       [FIGURE_UNTIMED] = {"untimed", "UNTIMED"},
    [FIGURE_OPEN] = {"open", "OPEN"},          [FIGURE_TOTAL] = {"total_ns", "TOTAL"},
    [FIGURE_SELF] = {"self_ns", "SELF"},       [FIGURE_MIN] = {"min_ns", "MIN"},
    [FIGURE_MEAN] = {"mean_ns", "MEAN"},       [FIGURE_P50] = {"p50_ns", "P50", 5000},
    [FIGURE_P90] = {"p90_ns", "P90", 9000},    [FIGURE_P99] = {"p99_ns", "P99", 9900},
    [FIGURE_P999] = {"p999_ns", "P999", 9990}, [FIGURE_P9999] = {"p9999_ns", "P9999", 9999},
    [FIGURE_MAX] = {"max_ns", "MAX"},          [FIGURE_NAME] = {"name", "SCOPE"},
};

enum figure figure_named(const char *name)
{
    char word[VALUE_BYTES];
    if (!value_word(name, word))
        return FIGURE_NONE;
    char *dot = strchr(word, '.'); /* p99.9 */
    if (dot)
        memmove(dot, dot + 1, strlen(dot));
    for (enum figure figure = FIGURE_CALLS; figure <= FIGURE_NAME; figure++) {
        if (strcmp(word, figures[figure].field) == 0 ||
            strcasecmp(word, figures[figure].title) == 0)
            return figure;
    }
    return FIGURE_NONE;
}

const char *figure_field(enum figure figure)
{
    return figures[figure].field;
}

const char *figure_title(enum figure figure)
{
    return figures[figure].title;
}

uint32_t figure_rank(enum figure figure)
{
    return figures[figure].per_10000;
}

bool figure_exists(const struct stats *stats, enum figure figure)
{
    return figure < FIGURE_MIN || stats_placed_calls(stats);
}

uint64_t figure_value(const struct stats *stats, enum figure figure)
{
    const uint64_t plain[FIGURE_NAME + 1] = {
        [FIGURE_CALLS] = stats->calls,  [FIGURE_UNTIMED] = stats->untimed,
        [FIGURE_OPEN] = stats->open,    [FIGURE_TOTAL] = stats->total_ns,
        [FIGURE_SELF] = stats->self_ns, [FIGURE_MIN] = stats->min_ns,
        [FIGURE_MAX] = stats->max_ns,
    };
    if (!figure_exists(stats, figure))
        return 0;
    if (figure == FIGURE_MEAN)
        return stats->timed_ns / max_u64(stats_placed_calls(stats), 1);
    return figures[figure].per_10000 ? stats_percentile_ns(stats, figures[figure].per_10000)
                                     : plain[figure];
}

struct uncertainty figure_error(const struct stats *stats, enum figure figure)
{
    return figure == FIGURE_TOTAL  ? stats->total_error
           : figure == FIGURE_SELF ? stats->self_error
                                   : (struct uncertainty){0};
}

static bool is_estimate(const struct stats *stats, enum figure figure)
{
    return figure == FIGURE_CALLS ? stats->calls_error > 0
           : figure < FIGURE_TOTAL
               ? false
               : uncertainty_exists(figure == FIGURE_SELF ? stats->self_error : stats->total_error);
}

static bool is_idle(const struct scopes *scopes, uint32_t scope)
{
    return scopes->list.at[scope].kind == NAME_IDLE;
}

int figures_compare(const struct scopes *scopes, enum figure by, struct figure_row a,
                    struct figure_row b)
{
    int order = 0;
    if (by >= FIGURE_TOTAL && by != FIGURE_NAME)
        order = is_idle(scopes, a.scope) - is_idle(scopes, b.scope);
    if (!order)
        order = compare_u64(figure_value(b.stats, by), figure_value(a.stats, by));
    return order ? order : scopes_compare(scopes, a.scope, b.scope);
}

/* Of the time in which the threads were being sampled. */
static uint64_t waiting_ns(const struct stats *stats)
{
    const struct pauses *pauses = &stats->pauses;
    return stats->flags & NODE_ESTIMATED
               ? excess_u64(stats->watched_ns, pauses->sampled_ns)
               : min_u64(pauses->blocked_ns + pauses->preempted_ns, stats->watched_ns);
}

static void put_waiting_json(struct json *json, const struct stats *stats)
{
    bool is_estimated = stats->flags & NODE_ESTIMATED;
    uint64_t blocked_ns = min_u64(stats->pauses.blocked_ns, waiting_ns(stats));
    json_number(json, "running_ns", stats->watched_ns - waiting_ns(stats));
    json_number(json, "waiting_ns", waiting_ns(stats));
    json_number_or_null(json, "blocked_ns", blocked_ns, !is_estimated);
    json_number_or_null(json, "preempted_ns", waiting_ns(stats) - blocked_ns, !is_estimated);
    json_bool(json, "estimated", is_estimated);
}

void figures_put_numbers_json(struct json *json, const struct stats *stats)
{
    for (enum figure figure = FIGURE_CALLS; figure < FIGURE_NAME; figure++)
        json_number_or_null(json, figures[figure].field, figure_value(stats, figure),
                            figure_exists(stats, figure));
    if (is_estimate(stats, FIGURE_TOTAL) || is_estimate(stats, FIGURE_SELF)) {
        json_number(json, "total_error_ns", uncertainty_ns(stats->total_error));
        json_number(json, "self_error_ns", uncertainty_ns(stats->self_error));
    }
    if (is_estimate(stats, FIGURE_CALLS))
        json_number(json, "calls_error", round_u64(stats->calls_error));
}

void figures_put_json(struct json *json, const struct profile *profile, struct figure_row row)
{
    const struct scopes *scopes = &profile->scopes;
    json_text(json, "name", scopes->list.at[row.scope].text, scopes->list.at[row.scope].length);
    json_string(json, "kind", scopes_kind(scopes, row.scope));
    figures_put_numbers_json(json, row.stats);
    if (profile->was_sampled)
        put_waiting_json(json, row.stats);
    if (scopes->list.at[row.scope].is_partial)
        json_bool(json, "partial", true);
    if (row.stats->flags & NODE_POOLED)
        json_bool(json, "pooled_percentiles", true);
    if (row.stats->flags & NODE_PARTIAL_HISTOGRAM)
        json_bool(json, "partial_percentiles", true);
}

void figures_put_totals_json(struct json *json, const struct profile *profile,
                             const struct paths *paths)
{
    struct stats all = paths_all(paths);
    json_number(json, "total_ns", all.total_ns - all.idle_ns);
    if (profile_has_estimates(profile))
        json_number(json, "total_error_ns", uncertainty_ns(profile_total_error(profile)));
    json_bool(json, "timed_only", profile_is_timed_only(profile));
    json_number(json, "idle_ns", all.idle_ns);
    json_number(json, "overhead_ns", profile_overhead_ns(profile));
    heading_put_gaps_json(json, profile);
}

enum { COLUMN_ERROR = 2, COLUMN_TIMED = 6, COLUMN_EXTRA = 12, COLUMNS };

void figures_start(struct figure_table *table, const struct profile *profile,
                   const struct paths *paths, enum figure share_of, enum figure sort)
{
    bool is_flat = share_of == FIGURE_SELF;
    struct stats all = paths_all(paths);
    *table = (struct figure_table){
        .columns = {{"SCOPE", true},
                    {is_flat ? "SELF" : "TOTAL"},
                    {NULL, .spare = 2},
                    {"SHARE"},
                    {is_flat ? "TOTAL" : "SELF", .spare = 1},
                    {"CALLS"},
                    {NULL, .spare = 6},
                    {"MEAN", .spare = 5},
                    {"P50", .spare = 4},
                    {"P99", .spare = 2},
                    {"MAX", .spare = 3},
                    {profile->was_sampled ? "WAITING" : NULL, .spare = 1}},
        .profile = profile,
        .busy_ns = all.total_ns - all.idle_ns,
        .idle_ns = all.idle_ns,
        .share_of = share_of,
        .extra = sort,
    };
    table->grid = (struct grid){table->columns, COLUMNS};
    table->columns[COLUMN_EXTRA].title = figures[sort].title;
    for (int i = 0; i < COLUMN_EXTRA; i++) {
        if (table->columns[i].title && figure_named(table->columns[i].title) == sort) {
            table->columns[i].spare = 0;
            table->columns[COLUMN_EXTRA].title = NULL;
        }
    }
}

void figure_add_cell(struct grid *grid, const struct stats *stats, enum figure figure)
{
    uint64_t value = figure_value(stats, figure);
    bool is_unknown = !stats->total_ns && !stats_placed_calls(stats);
    struct shown shown = figure < FIGURE_TOTAL ? units_count(value) : units_time(value);
    if (figure >= FIGURE_TOTAL && (is_unknown || !figure_exists(stats, figure))) {
        grid_add(grid, "-");
        return;
    }
    grid_add(grid, is_estimate(stats, figure) ? "~" : "");
    grid_append(grid, shown.text);
}

void figures_add(struct figure_table *table, uint32_t indent, struct figure_row row)
{
    static const enum figure per_call[] = {FIGURE_MEAN, FIGURE_P50, FIGURE_P99, FIGURE_MAX};
    const struct scopes *scopes = &table->profile->scopes;
    const struct stats *stats = row.stats;
    struct grid *grid = &table->grid;
    bool is_flat = table->share_of == FIGURE_SELF, waits = is_idle(scopes, row.scope);
    uint64_t busy_ns = is_flat ? stats->self_ns : stats->total_ns - stats->idle_ns;
    struct shown share = units_share(busy_ns, table->busy_ns);
    struct shown timed = units_share(stats_timed_calls(stats), stats->calls);

    grid->tone = waits ? TONE_FAINT : TONE_PLAIN;
    grid_add_text(grid, indent, scopes->list.at[row.scope].text, scopes->list.at[row.scope].length);
    if (scopes->list.at[row.scope].is_partial)
        grid_append(grid, " (partial)");
    if (stats->open)
        grid_append(grid, " *");
    bool is_span = scopes->list.at[row.scope].kind == NAME_SPAN;
    const struct stats *own = is_span ? &(const struct stats){0} : stats;
    figure_add_cell(grid, is_flat ? own : stats, table->share_of);
    struct uncertainty error = figure_error(is_flat ? own : stats, table->share_of);
    grid_add(grid, uncertainty_exists(error) ? units_time(uncertainty_ns(error)).text : "-");
    grid_add(grid, waits ? "idle" : is_span ? "span" : stats->total_ns ? share.text : "-");
    figure_add_cell(grid, is_flat ? stats : own, is_flat ? FIGURE_TOTAL : FIGURE_SELF);
    /* The calls of a name are counted, but not those of each path. */
    grid_add(grid,
             is_estimate(stats, FIGURE_CALLS) || (!is_flat && stats->untimed > stats->unplaced)
                 ? "~"
                 : "");
    grid_append(grid, units_count(stats->calls).text);
    grid_add(grid, stats->calls ? timed.text : "-");
    for (size_t i = 0; i < COUNT_OF(per_call); i++)
        figure_add_cell(grid, stats, per_call[i]);
    grid_add(grid, stats->watched_ns && stats->flags & NODE_ESTIMATED ? "~" : "");
    grid_append(grid,
                stats->watched_ns ? units_share(waiting_ns(stats), stats->watched_ns).text : "-");
    figure_add_cell(grid, stats, table->extra);
    table->has_partial |= scopes->list.at[row.scope].is_partial;
    table->has_earlier_time |= stats->total_ns < stats->max_ns - stats->max_ns / 16;
    table->total_ns += is_span ? 0 : stats->total_ns;
    table->watched_ns += stats->watched_ns;
    table->calls += stats->calls;
    table->untimed += stats->untimed;
    table->unplaced += stats->unplaced;
    table->has_estimates |= is_estimate(stats, FIGURE_TOTAL) || is_estimate(stats, FIGURE_SELF);
    table->open += stats->open;
    table->flags |= stats->flags;
}

void figures_add_heading(struct figure_table *table, const char *heading)
{
    table->grid.tone = TONE_BOLD;
    for (int i = 0; i < COLUMNS; i++)
        grid_add(&table->grid, i ? "" : heading);
}

void figures_put_estimates_note(const struct screen *screen, bool has_estimates, bool is_timed_only)
{
    if (has_estimates || is_timed_only)
        sink_puts(screen->sink, "\n");
    if (has_estimates)
        screen_say(screen, TONE_FAINT,
                   "~ An estimate for all calls, from those that the budget let be timed.");
    if (is_timed_only)
        screen_say(screen, TONE_WARNING,
                   "Times that version 0.1 of the library recorded cover timed calls only.");
}

static void put_notes(const struct figure_table *table, const struct screen *screen,
                      uint64_t rows_left_out)
{
    bool is_partly_watched = table->watched_ns && table->watched_ns < table->total_ns / 10 * 9;
    bool has_earlier_time = table->has_earlier_time && profile_is_window(table->profile);
    bool is_timed_only = profile_is_timed_only(table->profile);
    figures_put_estimates_note(screen, table->has_estimates, is_timed_only);
    if (!table->has_estimates && !is_timed_only &&
        (rows_left_out || table->open || table->unplaced || table->flags || table->has_partial ||
         is_partly_watched || has_earlier_time))
        sink_puts(screen->sink, "\n");
    if (table->has_estimates)
        screen_say(screen, TONE_FAINT, "+/- is how far off %s may be, at 95%% confidence.",
                   figures[table->share_of].title);
    if (rows_left_out)
        screen_say(screen, TONE_FAINT, "%s more row%s past the limit.",
                   units_count(rows_left_out).text, units_plural(rows_left_out));
    if (table->open)
        screen_say(screen, TONE_FAINT, "* Has an open call, whose time so far is included.");
    if (has_earlier_time)
        screen_say(screen, TONE_FAINT,
                   "A call that began before this range counts whole in MEAN to MAX, and with its "
                   "part inside the range in TOTAL and SELF.");
    if (is_partly_watched)
        screen_say(screen, TONE_FAINT,
                   "WAITING is of the %s of this time in which sampling was on.",
                   units_share(table->watched_ns, table->total_ns).text);
    if (table->unplaced)
        screen_say(
            screen, TONE_WARNING,
            "%s of these calls were counted, and no timed call stands for them; their time is "
            "in their callers' self time.",
            units_share(table->unplaced, table->calls).text);
    if (table->has_partial)
        screen_say(
            screen, TONE_WARNING,
            "A partial function is too hot for the budget, so it is switched on only in short "
            "turns. Its calls are %s.",
            is_timed_only ? "those of its turns" : "an estimate too, and its stalls are not seen");
    if (table->flags & NODE_ESTIMATED)
        screen_say(screen, TONE_WARNING,
                   "WAITING is an estimate: perf events were refused, and timers cannot see a "
                   "thread wait.");
    if (table->flags & NODE_POOLED)
        screen_say(screen, TONE_WARNING,
                   "To save memory, some percentiles are those of all threads on that path.");
    if (table->flags & NODE_PARTIAL_HISTOGRAM)
        screen_say(screen, TONE_WARNING,
                   "Memory ran out, so some percentiles miss calls. Raise RINGPROF_MEMORY.");
}

int figures_finish(struct figure_table *table, const struct screen *screen, uint64_t rows_left_out)
{
    const struct profile *profile = table->profile;
    const struct path *all = &profile->merged.list.at[0];
    bool has_rows = table->grid.cells.count || rows_left_out;
    heading_put(screen, profile);
    if (has_rows) {
        screen_say(screen, TONE_PLAIN, "%s%s in scopes%s%s%s, after taking out %s of overhead",
                   uncertainty_exists(profile_total_error(profile)) ? "~" : "",
                   units_time(table->busy_ns).text, table->idle_ns ? " and " : "",
                   table->idle_ns ? units_time(table->idle_ns).text : "",
                   table->idle_ns ? " idle" : "", units_time(profile_overhead_ns(profile)).text);
        sink_puts(screen->sink, "\n");
    } else if (profile->processes.count) {
        screen_say(screen, TONE_PLAIN, "%s",
                   all->first_child == NONE && profile->samples.nodes.count
                       ? "No scope has been entered. `ringprof hits` shows the samples."
                   : all->first_child == NONE   ? "No scope has been entered."
                   : profile_is_window(profile) ? "No such scope ran in that time."
                                                : "No scope matches.");
    }
    table->columns[COLUMN_ERROR].title = table->has_estimates ? "+/-" : NULL;
    table->columns[COLUMN_TIMED].title = table->untimed ? "TIMED" : NULL;
    int error = grid_finish(&table->grid, screen);
    put_notes(table, screen, rows_left_out);
    return error;
}
