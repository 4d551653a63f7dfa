#include "server/history/range_query.h"

#include "core/util/clock.h"
#include "profile/merge.h"
#include "query/table.h"
#include "server/history/append.h"
#include "server/history/name_sums.h"

#define LEAST_REACH_MS 60000

/* A process's bounds are its start, its points, and its latest snapshot if there is one. */
struct process {
    const struct history *history;
    struct series *series;
    struct blob *latest;
    uint64_t latest_ms;
    bool has_damage;
};

typedef ARRAY(struct blob *) blobs;

static uint32_t last_bound(const struct process *process)
{
    return process->series->points.count + (process->latest != NULL);
}

static struct point *point_at(const struct process *process, uint32_t bound)
{
    return bound && bound <= process->series->points.count ? &process->series->points.at[bound - 1]
                                                           : NULL;
}

static uint64_t bound_ms(const struct process *process, uint32_t bound)
{
    return point_at(process, bound) ? point_at(process, bound)->unix_ms
           : bound                  ? process->latest_ms
                                    : process->series->started_ms;
}

/* False if the process did not run in the window. */
static bool find_bounds(const struct process *process, const struct range_query *query,
                        uint32_t *low, uint32_t *high)
{
    uint64_t now_ms = query->now_unix_ns / NS_PER_MS,
             from_ms = query->window.from_unix_ns / NS_PER_MS;
    uint64_t to_ms = min_u64(query->window.to_unix_ns / NS_PER_MS, UINT64_MAX / 2);
    uint32_t last = last_bound(process);
    if (!last || bound_ms(process, last) < from_ms || bound_ms(process, 0) > to_ms)
        return false;
    for (*low = 0; *low + 1 < last && bound_ms(process, *low + 1) <= from_ms;)
        ++*low;
    for (*high = *low + 1; *high < last && bound_ms(process, *high) < to_ms;)
        ++*high;
    /* Across a gap, such as the time before the daemon came, a little less is nearer the mark than
     * a lot more. */
    uint64_t reach_ms =
        max_u64(max_u64(excess_u64(min_u64(to_ms, now_ms), from_ms), LEAST_REACH_MS),
                history_spacing_ms(excess_u64(now_ms, from_ms)));
    *low += *low + 1 < *high && excess_u64(from_ms, bound_ms(process, *low)) > reach_ms;
    *high -= *low + 1 < *high && excess_u64(bound_ms(process, *high), to_ms) > reach_ms;
    return true;
}

static struct blob *read_point(struct process *process, uint32_t bound, enum point_file file)
{
    struct point *point = point_at(process, bound);
    struct blob *snapshot =
        point ? history_read(process->history, process->series, point, file) : NULL;
    process->has_damage |= point && !snapshot && (point->bytes[file] || file == POINT_TOTALS);
    return snapshot;
}

/* Moves outwards past damage, and inwards where there is nothing further out. NULL for the latest
 * snapshot, or with `*high` at `low` for nothing. */
static struct blob *read_end(struct process *process, uint32_t low, uint32_t *high)
{
    uint32_t wanted = *high;
    struct blob *end;
    for (; *high <= last_bound(process); ++*high) {
        if ((end = read_point(process, *high, POINT_TOTALS)) || !point_at(process, *high))
            return end;
    }
    for (*high = wanted - 1; *high > low; --*high) {
        if ((end = read_point(process, *high, POINT_TOTALS)))
            return end;
    }
    return NULL;
}

/* Most of a long window's calls would be thinned out again, so they are not read. */
struct filter {
    const struct range_query *query;
    uint64_t floor_ns;
    uint64_t longest_ns[4096]; /* by name, shared beyond that many */
    uint64_t most_work_ns;
};

static bool could_stay(void *context, const struct profile *profile, const struct item *call)
{
    struct filter *filter = context;
    uint64_t *longest_ns = &filter->longest_ns[call->slow.name % COUNT_OF(filter->longest_ns)];
    uint64_t work_ns = call->slow.blocked_ns ? item_slow_work_ns(&call->slow) : 0;
    if ((call->slow.duration_ns < min_u64(filter->floor_ns, *longest_ns) &&
         work_ns <= filter->most_work_ns / 2) ||
        !slow_calls_is_match(&profile->names.list.at[call->slow.name], tag_of_item(call),
                             filter->query->filter))
        return false;
    filter->most_work_ns = max_u64(filter->most_work_ns, work_ns);
    *longest_ns = max_u64(*longest_ns, call->slow.duration_ns);
    return true;
}

static void thin(struct slow_calls *slows, struct filter *filter)
{
    slow_calls_settle(slows);
    if (slows->calls.count >= RANGE_SLOW_CALLS)
        filter->floor_ns =
            max_u64(filter->floor_ns, slows->calls.at[RANGE_SLOW_CALLS - 1].is.duration_ns);
    slow_calls_thin(slows, RANGE_SLOW_CALLS);
}

static int add_slow_calls(struct process *process, const struct range_query *query, uint32_t low,
                          uint32_t high, struct profile *profile)
{
    const struct process_info info = profile->processes.at[0];
    struct filter filter = {query};
    int error = 0;
    /* After a step of the clock, two copies of a call would not be known for the same. */
    uint32_t first = query->ahead_ns ? high - 1 : low;
    slow_calls_narrow(&profile->slows, first ? bound_ms(process, first) * NS_PER_MS : 0,
                      info.taken_unix_ns + NS_PER_S);
    slow_calls_match(&profile->slows, &profile->names, query->filter);
    profile->wants_slow_call = could_stay;
    profile->context = &filter;
    for (uint32_t bound = low + 1; bound <= high && !error; bound++) {
        struct blob *calls = read_point(process, bound, POINT_SLOW_CALLS);
        error = calls ? profile_add(profile, calls) : 0;
        blob_drop(calls);
        if (profile->slows.calls.count > 3 * RANGE_SLOW_CALLS)
            thin(&profile->slows, &filter);
    }
    profile->wants_slow_call = NULL;
    profile->context = NULL;
    profile->processes.at[0] = info;
    thin(&profile->slows, &filter);
    return error;
}

static uint64_t count_outages(const struct history *history, const struct range_query *query)
{
    uint64_t count = 0;
    for (const struct outage *at = history->outages; at < history->outages + HISTORY_OUTAGES; at++)
        count += at->to_ms &&
                 at->to_ms * NS_PER_MS + query->ahead_ns > query->window.from_unix_ns &&
                 at->from_ms * NS_PER_MS + query->ahead_ns < query->window.to_unix_ns;
    return count;
}

static int make_window(struct process *process, const struct range_query *query, uint32_t low,
                       uint32_t high, struct blob **result)
{
    struct profile profile;
    struct blob *start = NULL, *end = read_end(process, low, &high);
    while (low && low < high && !(start = read_point(process, low, POINT_TOTALS)))
        low--;
    int error = merge_load(&profile, FOLD_THREADS, end ? &end : &process->latest, low < high);
    struct process_info before = {0};
    if (!end)
        profile_shift(&profile, query->ahead_ns);
    if (!error && start)
        error = profile_subtract(&profile, start);
    if (!error && start && name_sums_include(process->series) &&
        merge_first_info(start, &before) == 0) {
        profile.processes.at[0].processes =
            excess_u64(profile.processes.at[0].processes, before.processes);
        profile.processes.count = profile.processes.at[0].processes != 0;
    }
    if (!error && profile.processes.count && query->wants_slow_calls)
        error = add_slow_calls(process, query, low, high, &profile);
    for (uint32_t bound = low + 1; bound <= high && point_at(process, bound); bound++)
        process->has_damage |= point_at(process, bound)->is_damaged[POINT_TOTALS] ||
                               point_at(process, bound)->is_damaged[POINT_SLOW_CALLS];
    if (!error && profile.processes.count) {
        struct process_info *info = &profile.processes.at[0];
        info->window_unix_ns = max_u64(info->window_unix_ns, max_u64(info->started_unix_ns, 1));
        info->damaged_windows = process->has_damage;
        /* They hide only whole processes, so not one that is asked for by its pid. */
        if (query->is_meant(query->context, info->uid, 0, info->name))
            info->daemon_outages = count_outages(process->history, query);
        profile_shift(&profile, -query->ahead_ns);
        error = save_profile(&profile,
                             SAVE_TOTALS | (query->wants_slow_calls ? SAVE_SLOW_CALLS : 0), result);
    }
    profile_free(&profile);
    blob_drop(start);
    blob_drop(end);
    return error;
}

static int add_process(struct process process, const struct range_query *query, blobs *windows,
                       size_t *bytes)
{
    uint32_t low, high;
    struct blob *window = NULL;
    int error = find_bounds(&process, query, &low, &high)
                    ? make_window(&process, query, low, high, &window)
                    : 0;
    if (!window)
        return error;
    if (!array_push(windows, window)) {
        blob_drop(window);
        return -ENOMEM;
    }
    return (*bytes += window->length) > SNAPSHOT_LIMIT_BYTES ? -EFBIG : 0;
}

/* Whether the history has the end of that process, in a series that is being asked about. Its own
 * snapshot has more slow calls, but is on the wall clock as it was then. */
static bool is_recorded(const struct history *history, const struct range_query *query,
                        const struct process_info *info, const struct series *series)
{
    if (series)
        return series->has_ended && clock_is_step(history_last_ms(series) * NS_PER_MS -
                                                  info->taken_unix_ns - query->ahead_ns);
    return query->is_meant(query->context, info->uid, 0, info->name) &&
           (name_sums_last_ms(history, info->uid, info->name, SUM_OF_BRIEF) ||
            name_sums_last_ms(history, info->uid, info->name, SUM_OF_EVICTED));
}

static int add_processes(struct history *history, const struct range_query *query, blobs *windows)
{
    size_t bytes = 0;
    bool *is_done = calloc(history->series.count + 1, sizeof *is_done);
    int error = is_done ? 0 : -ENOMEM;
    for (size_t i = 0; i < query->latest_count && !error; i++) {
        struct process_info info;
        /* A sum of ended processes has no place in time, and the history has each of them. */
        if ((error = merge_first_info(query->latest[i], &info)) || !info.instance)
            continue;
        struct series *series = history_find(history, &info);
        if (info.state >= PROCESS_EXITED && is_recorded(history, query, &info, series))
            continue;
        uint64_t latest_ms = (info.taken_unix_ns + query->ahead_ns) / NS_PER_MS;
        struct series unrecorded = {
            .started_ms = min_u64((info.started_unix_ns + query->ahead_ns) / NS_PER_MS, latest_ms)};
        if (series)
            is_done[series - history->series.at] = true;
        error = add_process(
            (struct process){history, series ? series : &unrecorded, query->latest[i], latest_ms},
            query, windows, &bytes);
    }
    for (uint32_t i = history->series.count; i-- > 0 && !error;) {
        struct series *series = &history->series.at[i];
        if (!is_done[i] && query->is_meant(query->context, series->uid, series->pid, series->name))
            error = add_process((struct process){history, series}, query, windows, &bytes);
    }
    free(is_done);
    return error;
}

int range_query_run(struct history *history, const struct range_query *query, struct blob **result)
{
    blobs windows = {0};
    *result = NULL;
    pthread_mutex_lock(&history->lock);
    int error = add_processes(history, query, &windows);
    pthread_mutex_unlock(&history->lock);
    if (!error)
        error = windows.count ? merge_side_by_side(windows.at, windows.count, result) : -ENODATA;
    while (windows.count)
        blob_drop(windows.at[--windows.count]);
    free(windows.at);
    return error;
}
