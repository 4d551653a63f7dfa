#include "text/columns.h"

#include "core/format/parse_value.h"
#include "text/heading.h"
#include "text/units.h"

#include <strings.h>

#define LEAST_SPLIT_NS (40 * NS_PER_MS)

static const struct {
    const char *field, *title;
    uint32_t per_10000;
} figures[] = {
    [COLUMN_CALLS] = {"calls", "CALLS"},       [COLUMN_UNTIMED] = {"untimed", "UNTIMED"},
    [COLUMN_OPEN] = {"open", "OPEN"},          [COLUMN_TOTAL] = {"total_ns", "TOTAL"},
    [COLUMN_SELF] = {"self_ns", "SELF"},       [COLUMN_MIN] = {"min_ns", "MIN"},
    [COLUMN_MEAN] = {"mean_ns", "MEAN"},       [COLUMN_P50] = {"p50_ns", "P50", 5000},
    [COLUMN_P90] = {"p90_ns", "P90", 9000},    [COLUMN_P99] = {"p99_ns", "P99", 9900},
    [COLUMN_P999] = {"p999_ns", "P999", 9990}, [COLUMN_P9999] = {"p9999_ns", "P9999", 9999},
    [COLUMN_MAX] = {"max_ns", "MAX"},          [COLUMN_NAME] = {"name", "SCOPE"},
};

enum column column_named(const char *name)
{
    char word[WORD_BYTES];
    if (!parse_word(name, word))
        return COLUMN_NONE;
    char *dot = strchr(word, '.'); /* p99.9 */
    if (dot)
        memmove(dot, dot + 1, strlen(dot));
    for (enum column column = COLUMN_CALLS; column <= COLUMN_NAME; column++) {
        if (strcmp(word, figures[column].field) == 0 ||
            strcasecmp(word, figures[column].title) == 0)
            return column;
    }
    return COLUMN_NONE;
}

const char *column_field(enum column column)
{
    return figures[column].field;
}

const char *column_title(enum column column)
{
    return figures[column].title;
}

uint32_t column_rank(enum column column)
{
    return figures[column].per_10000;
}

bool column_exists(const struct stats *stats, enum column column)
{
    return column < COLUMN_MIN || (stats_assigned_calls(stats) && !stats->calls_at_least);
}

uint64_t column_value(const struct stats *stats, enum column column)
{
    const uint64_t plain[COLUMN_NAME + 1] = {
        [COLUMN_CALLS] = stats->calls,  [COLUMN_UNTIMED] = stats->untimed,
        [COLUMN_OPEN] = stats->open,    [COLUMN_TOTAL] = stats->total_ns,
        [COLUMN_SELF] = stats->self_ns, [COLUMN_MIN] = stats->min_ns,
        [COLUMN_MAX] = stats->max_ns,
    };
    if (!column_exists(stats, column))
        return 0;
    if (column == COLUMN_MEAN)
        return stats->timed_ns / max_u64(stats_assigned_calls(stats), 1);
    return figures[column].per_10000 ? stats_percentile_ns(stats, figures[column].per_10000)
                                     : plain[column];
}

struct uncertainty column_error(const struct stats *stats, enum column column)
{
    return column == COLUMN_TOTAL  ? stats->total_error
           : column == COLUMN_SELF ? stats->self_error
                                   : (struct uncertainty){0};
}

static bool is_estimate(const struct stats *stats, enum column column)
{
    return column == COLUMN_CALLS ? stats->calls_error > 0
           : column < COLUMN_TOTAL
               ? false
               : uncertainty_exists(column == COLUMN_SELF ? stats->self_error : stats->total_error);
}

/* Without samples, the time of a function that is too hot is only that of the calls that were seen.
 */
const char *column_mark(const struct stats *stats, enum column column)
{
    if (stats->calls_at_least &&
        (column == COLUMN_CALLS || stats->time_at_least || !is_estimate(stats, column)))
        return ">";
    return is_estimate(stats, column) ? "~" : "";
}

static bool is_idle(const struct name_table *scopes, uint32_t scope)
{
    return scopes->list.at[scope].kind == NAME_IDLE;
}

int columns_compare(const struct name_table *scopes, enum column by, struct column_row a,
                    struct column_row b)
{
    int order = 0;
    if (by >= COLUMN_TOTAL && by != COLUMN_NAME)
        order = is_idle(scopes, a.scope) - is_idle(scopes, b.scope);
    if (!order)
        order = compare_u64(column_value(b.stats, by), column_value(a.stats, by));
    return order ? order : name_table_compare(scopes, a.scope, b.scope);
}

/* Of the time in which the threads were being sampled. */
static uint64_t waiting_ns(const struct stats *stats)
{
    const struct pauses *pauses = &stats->pauses;
    return stats->flags & NODE_ESTIMATED
               ? excess_u64(stats->watched_ns, pauses->sampled_ns)
               : min_u64(pauses->blocked_ns + pauses->preempted_ns, stats->watched_ns);
}

/* Timers measure pauses only for a pass as a whole, which says little of shorter calls. */
static bool has_split(const struct stats *stats)
{
    return !(stats->flags & NODE_ESTIMATED) ||
           (2 * (stats->pauses.blocked_ns + stats->pauses.preempted_ns) > waiting_ns(stats) &&
            stats->total_ns >= stats->calls * LEAST_SPLIT_NS);
}

static void put_waiting_json(struct json *json, const struct stats *stats)
{
    bool is_estimated = stats->flags & NODE_ESTIMATED;
    const struct pauses *pauses = &stats->pauses;
    double share =
        (double)pauses->blocked_ns / (double)max_u64(pauses->blocked_ns + pauses->preempted_ns, 1);
    uint64_t blocked_ns =
        min_u64(is_estimated ? round_u64(share * (double)waiting_ns(stats)) : pauses->blocked_ns,
                waiting_ns(stats));
    json_number(json, "running_ns", stats->watched_ns - waiting_ns(stats));
    json_number(json, "waiting_ns", waiting_ns(stats));
    json_number_or_null(json, "blocked_ns", blocked_ns, has_split(stats));
    json_number_or_null(json, "preempted_ns", waiting_ns(stats) - blocked_ns, has_split(stats));
    json_bool(json, "estimated", is_estimated);
}

void columns_put_numbers_json(struct json *json, const struct stats *stats)
{
    for (enum column column = COLUMN_CALLS; column < COLUMN_NAME; column++)
        json_number_or_null(json, figures[column].field, column_value(stats, column),
                            column_exists(stats, column));
    if (is_estimate(stats, COLUMN_TOTAL) || is_estimate(stats, COLUMN_SELF)) {
        json_number(json, "total_error_ns", uncertainty_ns(stats->total_error));
        json_number(json, "self_error_ns", uncertainty_ns(stats->self_error));
    }
    if (is_estimate(stats, COLUMN_CALLS))
        json_number(json, "calls_error", round_u64(stats->calls_error));
    if (stats->calls_at_least)
        json_bool(json, "calls_at_least", true);
}

void columns_put_json(struct json *json, const struct profile *profile, struct column_row row)
{
    const struct name_table *scopes = &profile->names;
    json_text(json, "name", scopes->list.at[row.scope].text, scopes->list.at[row.scope].length);
    json_string(json, "kind", name_table_kind(scopes, row.scope));
    columns_put_numbers_json(json, row.stats);
    if (profile->was_sampled)
        put_waiting_json(json, row.stats);
    if (scopes->list.at[row.scope].partial)
        json_bool(json, "partial", true);
    if (row.stats->flags & NODE_POOLED)
        json_bool(json, "pooled_percentiles", true);
    if (row.stats->flags & NODE_PARTIAL_HISTOGRAM)
        json_bool(json, "partial_percentiles", true);
}

void columns_put_totals_json(struct json *json, const struct profile *profile,
                             const struct paths *paths)
{
    struct stats all = paths_all(paths);
    json_number(json, "total_ns", all.total_ns - all.idle_ns);
    if (profile_has_estimates(profile))
        json_number(json, "total_error_ns", uncertainty_ns(profile_total_error(profile)));
    if (profile->has_sampled_functions)
        json_bool(json, "sampled_functions", true);
    json_bool(json, "timed_only", profile_is_timed_only(profile));
    json_number(json, "idle_ns", all.idle_ns);
    json_number(json, "overhead_ns", profile_overhead_ns(profile));
    heading_put_gaps_json(json, profile);
}

enum { COLUMN_ERROR = 2, COLUMN_TIMED = 6, COLUMN_EXTRA = 12, COLUMNS };

void columns_start(struct column_table *table, const struct profile *profile,
                   const struct paths *paths, enum column share_of, enum column sort)
{
    bool is_flat = share_of == COLUMN_SELF;
    struct stats all = paths_all(paths);
    *table = (struct column_table){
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
        if (table->columns[i].title && column_named(table->columns[i].title) == sort) {
            table->columns[i].spare = 0;
            table->columns[COLUMN_EXTRA].title = NULL;
        }
    }
}

void column_add_cell(struct grid *grid, const struct stats *stats, enum column column)
{
    uint64_t value = column_value(stats, column);
    bool is_unknown = !stats->total_ns && !stats_assigned_calls(stats);
    struct shown shown = column < COLUMN_TOTAL ? units_count(value) : units_time(value);
    if (column >= COLUMN_TOTAL && (is_unknown || !column_exists(stats, column))) {
        grid_add(grid, "-");
        return;
    }
    grid_add(grid, column_mark(stats, column));
    grid_append(grid, shown.text);
}

void columns_add(struct column_table *table, uint32_t indent, struct column_row row)
{
    static const enum column per_call[] = {COLUMN_MEAN, COLUMN_P50, COLUMN_P99, COLUMN_MAX};
    const struct name_table *scopes = &table->profile->names;
    const struct stats *stats = row.stats;
    struct grid *grid = &table->grid;
    bool is_flat = table->share_of == COLUMN_SELF, waits = is_idle(scopes, row.scope);
    uint64_t busy_ns = is_flat ? stats->self_ns : stats->total_ns - stats->idle_ns;
    struct shown share = units_share(busy_ns, table->busy_ns);
    struct shown timed = units_share(stats_timed_calls(stats), stats->calls);

    grid->tone = waits ? TONE_FAINT : TONE_PLAIN;
    grid_add_text(grid, indent, scopes->list.at[row.scope].text, scopes->list.at[row.scope].length);
    if (scopes->list.at[row.scope].partial)
        grid_remark(grid, " (partial)");
    if (stats->open)
        grid_remark(grid, " *");
    bool is_span = scopes->list.at[row.scope].kind == NAME_SPAN;
    const struct stats *own = is_span ? &(const struct stats){0} : stats;
    column_add_cell(grid, is_flat ? own : stats, table->share_of);
    struct uncertainty error = column_error(is_flat ? own : stats, table->share_of);
    grid_add(grid, uncertainty_exists(error) ? units_time(uncertainty_ns(error)).text : "-");
    grid_add(grid, waits ? "idle" : is_span ? "span" : stats->total_ns ? share.text : "-");
    column_add_cell(grid, is_flat ? stats : own, is_flat ? COLUMN_TOTAL : COLUMN_SELF);
    /* The calls of a name are counted, but not those of each path. */
    bool is_estimated = scopes->list.at[row.scope].partial == PARTIAL_ESTIMATED;
    bool is_rough = (is_estimated && !profile_is_timed_only(table->profile)) ||
                    (!is_flat && stats->untimed > stats->unassigned);
    grid_add(grid, is_rough && !stats->calls_at_least ? "~" : column_mark(stats, COLUMN_CALLS));
    grid_append(grid, units_count(stats->calls).text);
    grid_add(grid, stats->calls && !stats->calls_at_least ? timed.text : "-");
    for (size_t i = 0; i < COUNT_OF(per_call); i++)
        column_add_cell(grid, stats, per_call[i]);
    uint64_t watched_ns = stats->calls_at_least ? 0 : stats->watched_ns;
    grid_add(grid, watched_ns && stats->flags & NODE_ESTIMATED ? "~" : "");
    grid_append(grid, watched_ns ? units_share(waiting_ns(stats), watched_ns).text : "-");
    column_add_cell(grid, stats, table->extra);
    table->has_estimated_calls |= is_estimated;
    table->has_too_hot |= stats->calls_at_least;
    table->has_earlier_time |= stats->total_ns < stats->max_ns - stats->max_ns / 16;
    table->total_ns += is_span || stats->calls_at_least ? 0 : stats->total_ns;
    table->watched_ns += watched_ns;
    table->calls += stats->calls;
    table->untimed += stats->untimed;
    table->unassigned += stats->unassigned;
    table->has_estimates |= is_estimate(stats, COLUMN_TOTAL) || is_estimate(stats, COLUMN_SELF);
    table->open += stats->open;
    table->flags |= stats->flags;
}

void columns_add_heading(struct column_table *table, const char *heading)
{
    table->grid.tone = TONE_BOLD;
    for (int i = 0; i < COLUMNS; i++)
        grid_add(&table->grid, i ? "" : heading);
}

void columns_put_estimates_note(const struct screen *screen, bool has_estimates, bool is_timed_only)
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

static void put_notes(const struct column_table *table, const struct screen *screen,
                      uint64_t rows_left_out)
{
    bool is_partly_watched = table->watched_ns && table->watched_ns < table->total_ns / 10 * 9;
    bool has_earlier_time = table->has_earlier_time && profile_is_window(table->profile);
    bool is_timed_only = profile_is_timed_only(table->profile);
    columns_put_estimates_note(screen, table->has_estimates, is_timed_only);
    if (!table->has_estimates && !is_timed_only &&
        (rows_left_out || table->open || table->unassigned || table->flags ||
         table->has_estimated_calls || table->has_too_hot || is_partly_watched || has_earlier_time))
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
    if (table->unassigned)
        screen_say(
            screen, TONE_WARNING,
            "%s of these calls were counted, and no timed call stands for them; their time is "
            "in their callers' self time.",
            units_share(table->unassigned, table->calls).text);
    if (table->has_too_hot)
        screen_say(screen, TONE_WARNING,
                   "> Only the calls that were seen: a partial function was too hot for the "
                   "budget, and was switched off. From then on its time is CPU time from samples, "
                   "unless sampling is off.");
    if (table->has_estimated_calls)
        screen_say(screen, TONE_WARNING,
                   "An older library switched partial functions on only in short turns. Their "
                   "calls are %s.",
                   is_timed_only ? "those of the turns" : "a rough estimate");
    if (table->profile->has_sampled_functions)
        screen_say(screen, TONE_FAINT,
                   "TOTAL and SELF of functions are CPU time, from the samples since all were "
                   "switched on. "
                   "`ringprof hits --kind wait` has the waits.");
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

int columns_finish(struct column_table *table, const struct screen *screen, uint64_t rows_left_out)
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
