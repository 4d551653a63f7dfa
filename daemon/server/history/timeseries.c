/* One scope's statistics window by window, for the `trend` query. */
#include "server/history/range_query.h"

#include "profile/estimates.h"
#include "profile/function_tree.h"
#include "profile/merge.h"
#include "query/table.h"
#include "server/history/append.h"

#define MOST_WINDOWS 90
#define FEWEST_WINDOWS 4
#define MOST_READS 1200

/* Since the process started, or within a window. */
struct totals {
    uint64_t unix_ns, busy_ns, cpu_ns;
    uint64_t resident_bytes; /* at its end */
    struct stats stats;
};

struct trend {
    const struct history *history;
    const struct request *request;
    uint64_t first_ms, step_ms, now_ms, ahead_ms;
    uint32_t count;
    struct totals windows[MOST_WINDOWS + 1];
    struct interval covered[MOST_WINDOWS + 1];
};

/* Gives 1 if the point is damaged. */
static int read_totals(const struct trend *trend, struct series *series, struct point *point,
                       struct totals *totals)
{
    struct profile profile;
    struct blob *snapshot = history_read(trend->history, series, point, POINT_TOTALS);
    if (!snapshot)
        return 1;
    int error = merge_load(&profile, FOLD_THREADS, &snapshot, 1);
    const struct paths *paths = &profile.by_thread;
    const char *name = trend->request->trend.name;
    error =
        error || (estimates_assign(&profile) && function_tree_rebuild(&profile)) ? error : -ENOMEM;
    if (!error)
        estimates_finish(&profile, &profile.by_thread);
    *totals = (struct totals){error ? 0 : profile.processes.at[0].taken_unix_ns};
    if (!error && profile.processes.at[0].state < PROCESS_EXITED)
        totals->resident_bytes = profile.processes.at[0].resident_bytes;
    totals->cpu_ns = samples_sum(&profile.samples, SAMPLE_KIND_CPU).value;
    if (!error && paths->list.count)
        totals->busy_ns = paths->list.at[0].stats.total_ns - paths->list.at[0].stats.idle_ns;
    struct stats *sums = error || !name ? NULL : paths_sum(paths, profile.names.list.count);
    error = error || !name || sums ? error : -ENOMEM;
    for (uint32_t i = 0; sums && !error && i < profile.names.list.count; i++) {
        const struct name_entry *scope = &profile.names.list.at[i];
        if ((scope->kind == NAME_SPAN) == trend->request->trend.span &&
            name_table_is_spelled(scope, name) && !stats_add(&totals->stats, &sums[i]))
            error = -ENOMEM;
    }
    paths_free_sums(sums, profile.names.list.count);
    profile_free(&profile);
    blob_drop(snapshot);
    return error;
}

static int add_change(struct trend *trend, uint32_t index, const struct totals *before,
                      const struct totals *after)
{
    struct totals *window = &trend->windows[index];
    struct interval *covered = &trend->covered[index];
    struct stats change = {0};
    bool has_memory = stats_add(&change, &after->stats);
    stats_subtract(&change, &before->stats);
    change.self_ns = excess_u64(change.self_ns, before->stats.self_ns);
    has_memory = has_memory && stats_add(&window->stats, &change);
    stats_free(&change);
    window->resident_bytes += after->resident_bytes;
    window->busy_ns += excess_u64(after->busy_ns, before->busy_ns);
    window->cpu_ns += excess_u64(after->cpu_ns, before->cpu_ns);
    covered->from_unix_ns =
        covered->to_unix_ns ? min_u64(covered->from_unix_ns, before->unix_ns) : before->unix_ns;
    covered->to_unix_ns = max_u64(covered->to_unix_ns, after->unix_ns);
    return has_memory ? 0 : -ENOMEM;
}

/* Older points are further apart, so the windows between them join. */
static bool is_edge(const struct trend *trend, uint32_t edge)
{
    uint64_t ms = trend->first_ms + edge * trend->step_ms;
    uint64_t spacing_ms = history_spacing_ms(excess_u64(trend->now_ms, ms));
    return !edge || edge == trend->count || !spacing_ms ||
           (ms - trend->ahead_ms) % spacing_ms < trend->step_ms;
}

/* A window has what lies between the last points before its two edges. */
static int add_series(struct trend *trend, struct series *series)
{
    struct totals before = {series->started_ms * NS_PER_MS};
    bool has_before = series->started_ms >= trend->first_ms;
    int error = 0;
    for (uint32_t edge = 0, next = 0; edge <= trend->count && error >= 0; edge++) {
        uint32_t first = next;
        while (is_edge(trend, edge) && next < series->points.count &&
               series->points.at[next].unix_ms <= trend->first_ms + edge * trend->step_ms)
            next++;
        struct totals after = {0};
        if (next == first || (!edge && next == series->points.count) ||
            (error = read_totals(trend, series, &series->points.at[next - 1], &after)) > 0)
            continue;
        if (!error && has_before && edge)
            error = add_change(trend, edge - 1, &before, &after);
        stats_free(&before.stats);
        before = after;
        has_before = true;
    }
    stats_free(&before.stats);
    return error > 0 ? 0 : error;
}

static bool takes_part(const struct range_query *query, const struct series *series)
{
    return history_last_ms(series) > query->window.from_unix_ns / NS_PER_MS &&
           series->started_ms < query->window.to_unix_ns / NS_PER_MS &&
           query->is_meant(query->context, series->uid, series->pid, series->name);
}

/* The windows are few enough to read in good time. */
static void lay_out(struct trend *trend, const struct range_query *query)
{
    static const uint64_t steps_s[] = {1,   2,   5,    10,   20,    30,    60,   120,
                                       300, 600, 1800, 3600, 10800, 21600, 86400};
    const struct history *history = trend->history;
    uint64_t from_ms = UINT64_MAX, to_ms = 0, long_ones = 1;
    trend->now_ms = query->now_unix_ns / NS_PER_MS;
    trend->ahead_ms = query->ahead_ns / NS_PER_MS;
    for (const struct series *series = history->series.at;
         series && series < history->series.at + history->series.count; series++) {
        if (!takes_part(query, series))
            continue;
        uint64_t first_ms = series->points.at[0].unix_ms;
        from_ms =
            min_u64(from_ms, excess_u64(first_ms, series->started_ms) > 60000 ? first_ms
                                                                              : series->started_ms);
        to_ms = max_u64(to_ms, history_last_ms(series));
        long_ones += series->points.count > 2;
    }
    from_ms = max_u64(from_ms, query->window.from_unix_ns / NS_PER_MS);
    uint64_t wanted_ms = query->window.to_unix_ns / NS_PER_MS;
    to_ms = min_u64(to_ms, wanted_ms + history_spacing_ms(excess_u64(trend->now_ms, wanted_ms)));
    if (from_ms >= to_ms)
        return;
    uint64_t most = min_u64(max_u64(MOST_READS / long_ones, FEWEST_WINDOWS), MOST_WINDOWS - 1);
    uint64_t least_ms = (to_ms - from_ms) / most + 1;
    trend->step_ms = query->step_ms;
    for (size_t i = 0; trend->step_ms < least_ms; i++)
        trend->step_ms =
            i < COUNT_OF(steps_s) ? max_u64(steps_s[i] * 1000, trend->step_ms) : 2 * trend->step_ms;
    trend->first_ms = from_ms - (from_ms - trend->ahead_ms) % trend->step_ms;
    trend->count = (uint32_t)((to_ms - trend->first_ms + trend->step_ms - 1) / trend->step_ms);
}

int timeseries_put_json(struct history *history, const struct range_query *query,
                        const struct request *request, struct sink *sink)
{
    struct trend trend = {history, request};
    int error = 0;
    pthread_mutex_lock(&history->lock);
    lay_out(&trend, query);
    for (uint32_t i = 0; i < history->series.count && trend.count && !error; i++) {
        if (takes_part(query, &history->series.at[i]))
            error = add_series(&trend, &history->series.at[i]);
    }
    pthread_mutex_unlock(&history->lock);
    struct json json = json_start(sink);
    json_open(&json, "windows", '[');
    for (uint32_t i = 0; i < trend.count; i++) {
        if (trend.covered[i].to_unix_ns > trend.covered[i].from_unix_ns) {
            json_open(&json, NULL, '{');
            json_time(&json, "from", trend.covered[i].from_unix_ns - query->ahead_ns);
            json_time(&json, "to", trend.covered[i].to_unix_ns - query->ahead_ns);
            json_number(&json, "busy_ns", trend.windows[i].busy_ns);
            json_number(&json, "cpu_ns", trend.windows[i].cpu_ns);
            json_number_or_null(&json, "resident_bytes", trend.windows[i].resident_bytes,
                                trend.windows[i].resident_bytes);
            if (request->trend.name)
                columns_put_numbers_json(&json, &trend.windows[i].stats);
            json_close(&json, '}');
        }
        stats_free(&trend.windows[i].stats);
    }
    json_close(&json, ']');
    return error ? error : json_finish(&json);
}
