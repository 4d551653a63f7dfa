#include "cli/top/model.h"

#include "core/util/glob.h"
#include "profile/merge.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/views.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_ROWS 2000
#define SLOW_CALLS 20
#define SLOW_SINCE_NS (300 * NS_PER_S)

struct row {
    uint64_t key;
    uint32_t scope, depth;
    struct stats stats;
    const struct thread *thread; /* for the row that heads its tree */
    bool is_shown;
};

/* The rows of a view, in order, and what they point into. */
struct table {
    struct profile profile;
    struct stats *sums;
    ARRAY(struct row) rows;
    enum figure sort;
};

static uint64_t key_of(const struct table *table, uint64_t above, uint32_t index)
{
    const struct scope *scope = &table->profile.scopes.list.at[index];
    return (uint64_t)lookup_hash(scope->text, scope->length, above + scope->kind) << 32 |
           lookup_hash(scope->text, scope->length, ~above);
}

static int compare_rows(const void *first, const void *second, void *context)
{
    const struct table *table = context;
    const struct row *a = first, *b = second;
    return figures_compare(&table->profile.scopes, table->sort,
                           (struct figure_row){a->scope, &a->stats},
                           (struct figure_row){b->scope, &b->stats});
}

static int compare_paths(const struct path *a, const struct path *b, const void *context)
{
    const struct table *table = context;
    return a->is_untimed != b->is_untimed
               ? a->is_untimed - b->is_untimed
               : figures_compare(&table->profile.scopes,
                                 table->sort == FIGURE_SELF ? FIGURE_TOTAL : table->sort,
                                 (struct figure_row){a->scope, &a->stats},
                                 (struct figure_row){b->scope, &b->stats});
}

static int add_row(struct table *table, struct row row)
{
    if (!array_add(&table->rows))
        return -ENOMEM;
    table->rows.at[table->rows.count - 1] = row;
    return 0;
}

static int add_scopes(struct table *table)
{
    const struct scopes *scopes = &table->profile.scopes;
    int error = (table->sums = paths_sum(&table->profile.merged, scopes->list.count)) ? 0 : -ENOMEM;
    bool *has_row = calloc(scopes->list.count, sizeof *has_row);
    error = has_row ? error : -ENOMEM;
    for (uint32_t i = 1; i < table->profile.merged.list.count && !error; i++) {
        uint32_t scope = table->profile.merged.list.at[i].scope;
        if (scope != NAME_UNTIMED && !has_row[scope])
            error =
                add_row(table, (struct row){key_of(table, 0, scope), scope, 0, table->sums[scope]});
        has_row[scope] = true;
    }
    free(has_row);
    if (table->rows.count && table->sort)
        qsort_r(table->rows.at, table->rows.count, sizeof *table->rows.at, compare_rows, table);
    return error;
}

static int add_tree(struct table *table, const struct paths *paths, uint32_t base,
                    const struct thread *thread)
{
    uint64_t keys[MAX_DEPTH + 1] = {thread ? 2 + thread->is.tid : 1};
    int error =
        thread ? add_row(table, (struct row){keys[0], 0, 0, paths->list.at[base].stats, thread})
               : 0;
    for (uint32_t index = base; !error && (index = paths_next(paths, index)) != NONE;) {
        const struct path *path = &paths->list.at[index];
        keys[path->depth] = key_of(table, keys[path->depth - 1], path->scope);
        error = add_row(table, (struct row){keys[path->depth], path->scope, path->depth - !thread,
                                            path->stats});
    }
    return error;
}

/* Without a figure to sort by, the rows come in any order. */
static int table_open(struct table *table, const struct live *live, enum live_view view,
                      enum figure sort)
{
    struct profile *profile = &table->profile;
    struct paths *paths = view == LIVE_THREADS ? &profile->by_thread : &profile->merged;
    *table = (struct table){.sort = sort};
    int error =
        combine_load(profile, view == LIVE_THREADS ? FOLD_NOTHING : FOLD_ALL, &live->latest, 1);
    error = error || !live->earlier ? error : profile_subtract(profile, live->earlier);
    error = error ? error : profile_finish(profile);
    if (error || view == LIVE_FLAT)
        return error ? error : add_scopes(table);
    if (sort && !paths_sort(paths, compare_paths, table))
        return -ENOMEM;
    for (uint32_t i = 0; view == LIVE_THREADS && i < profile->threads.count && !error; i++) {
        const struct thread *thread = &profile->threads.at[i];
        if (thread->is.kind == THREAD_LIVE &&
            profile->processes.at[thread->process].state < PROCESS_EXITED)
            error = add_tree(table, paths, thread->base, thread);
    }
    return view == LIVE_TREE ? add_tree(table, paths, 0, NULL) : error;
}

static void table_close(struct table *table)
{
    paths_free_sums(table->sums, table->profile.scopes.list.count);
    free(table->rows.at);
    profile_free(&table->profile);
}

/* What a row's share and trend are of. */
static uint64_t time_of(const struct table *table, const struct row *row, enum live_view view)
{
    if (table->profile.scopes.list.at[row->scope].kind != NAME_SCOPE)
        return row->stats.total_ns;
    return view == LIVE_FLAT ? row->stats.self_ns : row->stats.total_ns - row->stats.idle_ns;
}

static const struct live_trend *find_trend(const struct trends *trends, uint64_t key)
{
    uint32_t step = 0, index;
    while ((index = lookup_next(&trends->lookup, (uint32_t)key, &step)) != NONE &&
           trends->list.at[index].key != key)
        continue;
    return index == NONE ? NULL : &trends->list.at[index];
}

static void free_trends(struct trends *trends)
{
    free(trends->list.at);
    free(trends->lookup.entries);
}

static int add_trends(struct live *live, enum live_view view, struct trends *trends)
{
    struct table table;
    int error = table_open(&table, live, view, FIGURE_NONE);
    if (!error && view == LIVE_FLAT) {
        struct interval interval = profile_interval(&table.profile);
        live->length_ns = max_u64(interval.to_unix_ns - interval.from_unix_ns, 1);
        live->busy_ns = profile_total_ns(&table.profile);
    }
    for (uint32_t i = 0; !error && live->earlier && i < table.rows.count; i++) {
        const struct live_trend *old = find_trend(&live->trends, table.rows.at[i].key);
        struct live_trend trend = {table.rows.at[i].key};
        if (old)
            memcpy(trend.busy, old->busy + 1, sizeof trend.busy - sizeof *trend.busy);
        trend.busy[TREND_POINTS - 1] =
            (float)time_of(&table, &table.rows.at[i], view) / (float)live->length_ns;
        if (!array_add(&trends->list) ||
            !lookup_add(&trends->lookup, (uint32_t)trend.key, trends->list.count - 1))
            error = -ENOMEM;
        else
            trends->list.at[trends->list.count - 1] = trend;
    }
    table_close(&table);
    return error;
}

/* Gives whether the snapshot can be compared with the one before. */
static bool take_facts(struct live *live, const struct profile *profile)
{
    uint64_t before = 0, now = 0, older = 0, last_unix_ns = live->taken_unix_ns;
    for (int state = 0; state < PROCESS_STATES; state++) {
        before += live->states[state];
        live->states[state] = 0;
    }
    live->answer_cpu_ns = live->taken_unix_ns = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct facts *facts = &profile->processes.at[i];
        live->states[facts->state] += facts->processes;
        live->taken_unix_ns = max_u64(live->taken_unix_ns, facts->taken_unix_ns);
        if (facts->state < PROCESS_EXITED)
            live->answer_cpu_ns = max_u64(live->answer_cpu_ns, facts->answer_cpu_ns);
        now += facts->processes;
        older += profile_was_running_at(facts, last_unix_ns) ? facts->processes : 0;
    }
    live->pid = now == 1 ? profile->processes.at[0].pid : 0;
    heading_title(profile, live->title);
    return before && older <= before && now >= before;
}

int live_update(struct live *live, struct blob *snapshot, enum live_view view)
{
    struct profile profile;
    struct trends trends = {0};
    int error = combine_load(&profile, FOLD_NOTHING, &snapshot, 1);
    snapshot->is_checked = !error;
    bool follows = !error && take_facts(live, &profile);
    profile_free(&profile);
    blob_drop(live->earlier);
    live->earlier = follows ? live->latest : NULL;
    if (!follows)
        blob_drop(live->latest);
    live->latest = snapshot;
    live->updates = follows ? live->updates + 1 : 0;
    live->thread_updates = follows && view == LIVE_THREADS ? live->thread_updates + 1 : 0;
    for (enum live_view at = LIVE_FLAT; at <= (view == LIVE_THREADS ? view : LIVE_TREE) && !error;
         at++)
        error = add_trends(live, at, &trends);
    free_trends(&live->trends);
    live->trends = trends;
    return error;
}

static void add_trend(struct grid *grid, const struct live *live, uint64_t key,
                      struct live_choice choice)
{
    static const char *const marks[][8] = {{"_", ".", ".", "-", "-", "=", "=", "#"},
                                           {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
    const struct live_trend *trend = find_trend(&live->trends, key);
    char text[4 * TREND_POINTS] = "", *end = text;
    uint32_t known = choice.view == LIVE_THREADS ? live->thread_updates : live->updates;
    float highest = 0;
    for (int i = 0; trend && i < TREND_POINTS; i++)
        highest = trend->busy[i] > highest ? trend->busy[i] : highest;
    for (uint32_t i = 0; trend && i < TREND_POINTS; i++)
        end =
            stpcpy(end, i + known < TREND_POINTS
                            ? " "
                            : marks[choice.has_unicode]
                                   [highest > 0 ? (int)(7 * trend->busy[i] / highest + 0.5F) : 0]);
    grid_add(grid, text);
}

static void add_cells(struct grid *grid, const struct live *live, const struct table *table,
                      const struct row *row, struct live_choice choice)
{
    static const enum figure figures[] = {FIGURE_SELF, FIGURE_P50, FIGURE_P99, FIGURE_MAX};
    const struct scope *scope = &table->profile.scopes.list.at[row->scope];
    char text[HEADING_BYTES];
    double rate = (double)row->stats.calls * 1e9 / (double)live->length_ns;
    grid->tone = row->thread ? TONE_BOLD : scope->kind == NAME_IDLE ? TONE_FAINT : TONE_PLAIN;
    if (row->thread)
        snprintf(text, sizeof text, "%s %llu", row->thread->name,
                 (unsigned long long)row->thread->is.tid);
    grid_add_text(grid, row->depth, row->thread ? text : scope->text,
                  row->thread ? strlen(text) : scope->length);
    snprintf(text, sizeof text, rate >= 1e6 ? "%.1fM" : "%.1f", rate >= 1e6 ? rate / 1e6 : rate);
    grid_add(grid, row->thread                  ? ""
                   : rate < 9.95 || rate >= 1e6 ? text
                                                : units_count((uint64_t)(rate + 0.5)).text);
    grid_add(grid, scope->kind == NAME_IDLE ? "idle"
                   : scope->kind == NAME_SPAN
                       ? "span"
                       : units_share(time_of(table, row, choice.view), live->busy_ns).text);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        if (row->thread || (!i && scope->kind == NAME_SPAN))
            grid_add(grid, row->thread ? "" : "-");
        else
            figure_add_cell(grid, &row->stats, figures[i]);
    }
    add_trend(grid, live, row->key, choice);
}

/* A row that matches keeps its callers. In a tree, paths that were not taken are left out. */
static void choose_rows(struct table *table, struct live_choice choice)
{
    uint32_t wanted_below = 0;
    for (uint32_t i = table->rows.count; i-- > 0;) {
        struct row *row = &table->rows.at[i];
        const struct scope *scope = &table->profile.scopes.list.at[row->scope];
        bool is_active = choice.view == LIVE_FLAT || row->stats.calls || row->stats.total_ns;
        row->is_shown = row->depth < wanted_below ||
                        (choice.match ? is_active && !row->thread &&
                                            text_matches(choice.match, scope->text, scope->length)
                                      : is_active || row->thread);
        wanted_below = row->is_shown ? row->depth : wanted_below;
    }
}

static int put_table(const struct live *live, struct live_choice choice,
                     const struct screen *screen)
{
    uint32_t spare = screen->columns < 80;
    const struct grid_column columns[] = {{"SCOPE", true},
                                          {"CALLS/S"},
                                          {"SHARE"},
                                          {"SELF", .spare = spare},
                                          {"P50", .spare = 3 * spare},
                                          {"P99"},
                                          {"MAX", .spare = 2 * spare},
                                          {"   TREND", .spare = 4 * spare}};
    struct grid grid = {columns, COUNT_OF(columns)};
    struct table table;
    int error = table_open(&table, live, choice.view, choice.sort);
    choose_rows(&table, choice);
    for (uint32_t i = 0;
         !error && i < table.rows.count && grid.cells.count < MOST_ROWS * COUNT_OF(columns); i++) {
        if (table.rows.at[i].is_shown)
            add_cells(&grid, live, &table, &table.rows.at[i], choice);
    }
    if (!grid.cells.count)
        screen_say(screen, TONE_PLAIN, "%s",
                   choice.match ? "No scope matches. Press / and Enter to see all."
                                : "No scope was entered in this time.");
    int printing = grid_finish(&grid, screen);
    if (!error)
        figures_put_estimates_note(screen, profile_has_estimates(&table.profile),
                                   profile_is_timed_only(&table.profile));
    table_close(&table);
    return error ? error : printing;
}

int live_put(const struct live *live, struct live_choice choice, const struct screen *screen)
{
    struct profile profile;
    struct request request = {.match = choice.match,
                              .limit = choice.view == LIVE_NOW ? MOST_ROWS : SLOW_CALLS};
    if (choice.view < LIVE_NOW)
        return put_table(live, choice, screen);
    int error = combine_load(&profile, FOLD_NOTHING, &live->latest, 1);
    error = error ? error : profile_finish(&profile);
    slows_narrow(&profile.slows, excess_u64(live->taken_unix_ns, SLOW_SINCE_NS), UINT64_MAX);
    if (!error)
        error =
            (choice.view == LIVE_NOW ? now_put_text : slow_put_text)(&profile, &request, screen);
    profile_free(&profile);
    return error;
}

void live_clear(struct live *live)
{
    blob_drop(live->earlier);
    blob_drop(live->latest);
    free_trends(&live->trends);
    *live = (struct live){0};
}
