#include "cli/top/model.h"

#include "core/util/glob.h"
#include "profile/merge.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/views.h"

#include <stdio.h>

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
    enum column sort;
};

static uint64_t key_of(const struct table *table, uint64_t above, uint32_t index)
{
    const struct name_entry *scope = &table->profile.names.list.at[index];
    return (uint64_t)hash_index_hash(scope->text, scope->length, above + scope->kind) << 32 |
           hash_index_hash(scope->text, scope->length, ~above);
}

static int compare_rows(const void *first, const void *second, void *context)
{
    const struct table *table = context;
    const struct row *a = first, *b = second;
    return columns_compare(&table->profile.names, table->sort,
                           (struct column_row){a->scope, &a->stats},
                           (struct column_row){b->scope, &b->stats});
}

static int compare_paths(const struct path *a, const struct path *b, const void *context)
{
    const struct table *table = context;
    return a->is_untimed != b->is_untimed
               ? a->is_untimed - b->is_untimed
               : columns_compare(&table->profile.names,
                                 table->sort == COLUMN_SELF ? COLUMN_TOTAL : table->sort,
                                 (struct column_row){a->scope, &a->stats},
                                 (struct column_row){b->scope, &b->stats});
}

static int add_row(struct table *table, struct row row)
{
    return array_push(&table->rows, row) ? 0 : -ENOMEM;
}

static int add_scopes(struct table *table)
{
    const struct name_table *scopes = &table->profile.names;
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

static int load_interval(struct profile *profile, const struct model *model, bool by_thread)
{
    int error = merge_load(profile, by_thread ? FOLD_NOTHING : FOLD_ALL, &model->latest, 1);
    error = error || !model->earlier ? error : profile_subtract(profile, model->earlier);
    return error ? error : profile_finish(profile);
}

/* Without a figure to sort by, the rows come in any order. */
static int table_open(struct table *table, const struct model *model, enum model_view view,
                      enum column sort)
{
    struct profile *profile = &table->profile;
    struct paths *paths = view == VIEW_THREADS ? &profile->by_thread : &profile->merged;
    *table = (struct table){.sort = sort};
    int error = load_interval(profile, model, view == VIEW_THREADS);
    if (error || view == VIEW_FLAT)
        return error ? error : add_scopes(table);
    if (sort && !paths_sort(paths, compare_paths, table))
        return -ENOMEM;
    for (uint32_t i = 0; view == VIEW_THREADS && i < profile->threads.count && !error; i++) {
        const struct thread *thread = &profile->threads.at[i];
        if (thread->is.kind == THREAD_LIVE &&
            profile->processes.at[thread->process].state < PROCESS_EXITED)
            error = add_tree(table, paths, thread->base, thread);
    }
    return view == VIEW_TREE ? add_tree(table, paths, 0, NULL) : error;
}

static void table_close(struct table *table)
{
    paths_free_sums(table->sums, table->profile.names.list.count);
    free(table->rows.at);
    profile_free(&table->profile);
}

/* What a row's share and trend are of. */
static uint64_t time_of(const struct table *table, const struct row *row, enum model_view view)
{
    if (table->profile.names.list.at[row->scope].kind != NAME_SCOPE)
        return row->stats.total_ns;
    return view == VIEW_FLAT ? row->stats.self_ns : row->stats.total_ns - row->stats.idle_ns;
}

static const struct model_trend *find_trend(const struct trends *trends, uint64_t key)
{
    uint32_t step = 0, index;
    while ((index = hash_index_next(&trends->lookup, (uint32_t)key, &step)) != NONE &&
           trends->list.at[index].key != key)
        continue;
    return index == NONE ? NULL : &trends->list.at[index];
}

static void free_trends(struct trends *trends)
{
    free(trends->list.at);
    free(trends->lookup.entries);
}

static int add_trends(struct model *model, enum model_view view, struct trends *trends)
{
    struct table table;
    int error = table_open(&table, model, view, COLUMN_NONE);
    if (!error && view == VIEW_FLAT) {
        struct interval interval = profile_interval(&table.profile);
        model->length_ns = max_u64(interval.to_unix_ns - interval.from_unix_ns, 1);
        model->busy_ns = profile_total_ns(&table.profile);
        model->cpu_ns = samples_sum(&table.profile.samples, SAMPLE_KIND_CPU).value;
        model->has_only_samples = !table.rows.count && table.profile.was_sampled;
    }
    for (uint32_t i = 0; !error && model->earlier && i < table.rows.count; i++) {
        const struct model_trend *old = find_trend(&model->trends, table.rows.at[i].key);
        struct model_trend trend = {table.rows.at[i].key};
        if (old)
            memcpy(trend.busy, old->busy + 1, sizeof trend.busy - sizeof *trend.busy);
        trend.busy[TREND_POINTS - 1] =
            (float)time_of(&table, &table.rows.at[i], view) / (float)model->length_ns;
        if (!array_add(&trends->list) ||
            !hash_index_add(&trends->lookup, (uint32_t)trend.key, trends->list.count - 1))
            error = -ENOMEM;
        else
            trends->list.at[trends->list.count - 1] = trend;
    }
    table_close(&table);
    return error;
}

/* Gives whether the snapshot can be compared with the one before. */
static bool take_info(struct model *model, const struct profile *profile)
{
    uint64_t before = 0, now = 0, older = 0, last_unix_ns = model->taken_unix_ns;
    for (int state = 0; state < PROCESS_STATES; state++) {
        before += model->states[state];
        model->states[state] = 0;
    }
    model->answer_cpu_ns = model->taken_unix_ns = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct process_info *info = &profile->processes.at[i];
        model->states[info->state] += info->processes;
        model->taken_unix_ns = max_u64(model->taken_unix_ns, info->taken_unix_ns);
        if (info->state < PROCESS_EXITED)
            model->answer_cpu_ns = max_u64(model->answer_cpu_ns, info->answer_cpu_ns);
        now += info->processes;
        older += profile_was_running_at(info, last_unix_ns) ? info->processes : 0;
    }
    model->pid = now == 1 ? profile->processes.at[0].pid : 0;
    heading_title(profile, model->title);
    return before && older <= before && now >= before;
}

int model_update(struct model *model, struct blob *snapshot, enum model_view view)
{
    struct profile profile;
    struct trends trends = {0};
    int error = merge_load(&profile, FOLD_NOTHING, &snapshot, 1);
    snapshot->is_checked = !error;
    bool follows = !error && take_info(model, &profile);
    profile_free(&profile);
    blob_drop(model->earlier);
    model->earlier = follows ? model->latest : NULL;
    if (!follows)
        blob_drop(model->latest);
    model->latest = snapshot;
    model->updates = follows ? model->updates + 1 : 0;
    model->thread_updates = follows && view == VIEW_THREADS ? model->thread_updates + 1 : 0;
    for (enum model_view at = VIEW_FLAT; at <= (view == VIEW_THREADS ? view : VIEW_TREE) && !error;
         at++)
        error = add_trends(model, at, &trends);
    free_trends(&model->trends);
    model->trends = trends;
    return error;
}

static void add_trend(struct grid *grid, const struct model *model, uint64_t key,
                      struct model_choice choice)
{
    static const char *const marks[][8] = {{"_", ".", ".", "-", "-", "=", "=", "#"},
                                           {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
    const struct model_trend *trend = find_trend(&model->trends, key);
    char text[4 * TREND_POINTS] = "", *end = text;
    uint32_t known = choice.view == VIEW_THREADS ? model->thread_updates : model->updates;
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

static void add_cells(struct grid *grid, const struct model *model, const struct table *table,
                      const struct row *row, struct model_choice choice)
{
    static const enum column figures[] = {COLUMN_SELF, COLUMN_P50, COLUMN_P99, COLUMN_MAX};
    const struct name_entry *scope = &table->profile.names.list.at[row->scope];
    char text[HEADING_BYTES];
    double rate = (double)row->stats.calls * 1e9 / (double)model->length_ns;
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
                       : units_share(time_of(table, row, choice.view), model->busy_ns).text);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        if (row->thread || (!i && scope->kind == NAME_SPAN))
            grid_add(grid, row->thread ? "" : "-");
        else
            column_add_cell(grid, &row->stats, figures[i]);
    }
    add_trend(grid, model, row->key, choice);
}

/* A row that matches keeps its callers. In a tree, paths that were not taken are left out. */
static void choose_rows(struct table *table, struct model_choice choice)
{
    uint32_t wanted_below = 0;
    for (uint32_t i = table->rows.count; i-- > 0;) {
        struct row *row = &table->rows.at[i];
        const struct name_entry *scope = &table->profile.names.list.at[row->scope];
        bool is_active = choice.view == VIEW_FLAT || row->stats.calls || row->stats.total_ns;
        row->is_shown = row->depth < wanted_below ||
                        (choice.match ? is_active && !row->thread &&
                                            glob_matches(choice.match, scope->text, scope->length)
                                      : is_active || row->thread);
        wanted_below = row->is_shown ? row->depth : wanted_below;
    }
}

static int put_table(const struct model *model, struct model_choice choice,
                     const struct screen *screen)
{
    const struct grid_column columns[] = {{"SCOPE", true},
                                          {"CALLS/S"},
                                          {"SHARE"},
                                          {"SELF", .spare = screen->columns < 80},
                                          {"P50", .spare = choice.sort == COLUMN_P50 ? 0 : 3},
                                          {"P99"},
                                          {"MAX", .spare = choice.sort == COLUMN_MAX ? 0 : 2},
                                          {"   TREND", .spare = 4}};
    struct grid grid = {columns, COUNT_OF(columns)};
    struct table table;
    int error = table_open(&table, model, choice.view, choice.sort);
    choose_rows(&table, choice);
    uint32_t wanted = 0;
    for (uint32_t i = 0; !error && i < table.rows.count; i++) {
        if (table.rows.at[i].is_shown && wanted++ < MOST_ROWS)
            add_cells(&grid, model, &table, &table.rows.at[i], choice);
    }
    if (!grid.cells.count)
        screen_say(screen, TONE_PLAIN, "%s",
                   model->has_only_samples
                       ? "It has no scopes. Keys 6 and 7 show its samples and waits."
                   : choice.match ? "No scope matches. Press / and Enter to see all."
                                  : "No scope was entered in this time.");
    int printing = grid_finish(&grid, screen);
    if (wanted > MOST_ROWS)
        screen_say(screen, TONE_FAINT, "%s more %s not shown. Press / to find one.",
                   units_count(wanted - MOST_ROWS).text,
                   wanted == MOST_ROWS + 1 ? "row is" : "rows are");
    if (!error)
        columns_put_estimates_note(screen, profile_has_estimates(&table.profile),
                                   profile_is_timed_only(&table.profile));
    table_close(&table);
    return error ? error : printing;
}

static int put_samples(const struct model *model, struct model_choice choice,
                       const struct screen *screen)
{
    struct profile profile;
    struct request request = {.match = choice.match,
                              .limit = MOST_ROWS,
                              .hits.by = choice.by,
                              .sample_kind =
                                  choice.view == VIEW_WAITS ? SAMPLE_KIND_WAIT : SAMPLE_KIND_CPU};
    int error = load_interval(&profile, model, choice.by == DIMENSION_THREAD);
    error = error ? error : hits_put_table_text(&profile, &request, screen);
    profile_free(&profile);
    return error;
}

int model_put(const struct model *model, struct model_choice choice, const struct screen *screen)
{
    struct profile profile;
    struct request request = {.match = choice.match,
                              .limit = choice.view == VIEW_NOW ? MOST_ROWS : SLOW_CALLS};
    if (choice.view < VIEW_NOW)
        return put_table(model, choice, screen);
    if (choice.view >= VIEW_SAMPLES)
        return put_samples(model, choice, screen);
    int error = merge_load(&profile, FOLD_NOTHING, &model->latest, 1);
    error = error ? error : profile_finish(&profile);
    slow_calls_narrow(&profile.slows, excess_u64(model->taken_unix_ns, SLOW_SINCE_NS), UINT64_MAX);
    if (!error)
        error =
            (choice.view == VIEW_NOW ? now_put_text : slow_put_text)(&profile, &request, screen);
    profile_free(&profile);
    return error;
}

void model_clear(struct model *model)
{
    blob_drop(model->earlier);
    blob_drop(model->latest);
    free_trends(&model->trends);
    *model = (struct model){0};
}
