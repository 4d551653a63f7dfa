#include "server/history/append.h"

#include "profile/merge.h"

#define MINUTE_MS UINT64_C(60000)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define SLOW_CALLS_A_POINT 96

uint64_t history_spacing_ms(uint64_t age_ms)
{
    return age_ms < 5 * MINUTE_MS  ? 0
           : age_ms < HOUR_MS      ? MINUTE_MS
           : age_ms < 12 * HOUR_MS ? 5 * MINUTE_MS
           : age_ms < 2 * DAY_MS   ? 30 * MINUTE_MS
           : age_ms < 14 * DAY_MS  ? 3 * HOUR_MS
                                   : DAY_MS;
}

/* As the memory for a full disk runs out, it goes to what matters most. A live process's totals are
 * in its next point too; an ended one can still join its sum; and a sum must go on counting. */
static uint64_t held_limit_bytes(const struct history *history, const struct process_info *info,
                                 enum point_file file)
{
    if (file == POINT_SLOW_CALLS || info->state < PROCESS_EXITED)
        return history->most_held_bytes / 4;
    bool is_sum = !info->pid && !info->memory_cap_bytes;
    return history->most_held_bytes / (is_sum ? 1 : 2);
}

static int write_part(struct history *history, struct series *series, struct point *point,
                      struct profile *profile, enum point_file file)
{
    struct blob *snapshot;
    if (file == POINT_SLOW_CALLS) {
        slow_calls_settle(&profile->slows);
        slow_calls_thin(&profile->slows, SLOW_CALLS_A_POINT);
        if (!profile->slows.calls.count)
            return 0;
    }
    int error =
        save_profile(profile, file == POINT_TOTALS ? SAVE_TOTALS : SAVE_SLOW_CALLS, &snapshot);
    error = error ? error
                  : history_write(history, series, point, file, snapshot,
                                  held_limit_bytes(history, profile->processes.at, file));
    blob_drop(snapshot);
    return error;
}

/* Gives the next point this one's slow calls too, and drops this one. */
static void join_with_next(struct history *history, struct series *series, uint32_t index)
{
    struct point *point = &series->points.at[index];
    struct blob *both[] = {history_read(history, series, point, POINT_SLOW_CALLS), NULL};
    if (both[0]) {
        struct profile profile;
        both[1] = history_read(history, series, point + 1, POINT_SLOW_CALLS);
        if (merge_load(&profile, FOLD_THREADS, both, both[1] ? 2 : 1) == 0 &&
            write_part(history, series, point + 1, &profile, POINT_SLOW_CALLS) == 0)
            point[1].is_damaged[POINT_SLOW_CALLS] = false;
        profile_free(&profile);
    }
    blob_drop(both[0]);
    blob_drop(both[1]);
    history_drop_point(history, series, index);
}

int history_append_profile(struct history *history, struct profile *profile, uint64_t unix_ms)
{
    const struct process_info *info = &profile->processes.at[0];
    struct series *series = history_add(history, info);
    if (!series)
        return -ENOMEM;
    /* From a time when the clock was wrong. Their totals are in the new point. */
    while (history_last_ms(series) > unix_ms + HISTORY_WRONG_MS)
        history_drop_point(history, series, series->points.count - 1);
    uint64_t last_ms = history_last_ms(series);
    struct point *point = array_add(&series->points);
    if (!point)
        return -ENOMEM;
    point->unix_ms = max_u64(unix_ms, last_ms + 1);
    /* A sum has only new calls. */
    slow_calls_narrow(&profile->slows, info->memory_cap_bytes ? last_ms * NS_PER_MS : 0,
                      info->taken_unix_ns + NS_PER_S);
    int error = write_part(history, series, point, profile, POINT_TOTALS);
    series->points.count -= error != 0;
    series->runs = info->state < PROCESS_EXITED;
    series->has_ended = !error && !series->runs;
    if (error)
        return error;
    write_part(history, series, point, profile, POINT_SLOW_CALLS);
    while (history->held_bytes > history->most_held_bytes / 4 && series->points.count > 1 &&
           series->points.at[series->points.count - 2].held[POINT_TOTALS])
        join_with_next(history, series, series->points.count - 2);
    return 0;
}

/* A process whose last numbers are missing ends with those that the history has. */
static int add_last_totals(const struct history *history, struct profile *profile)
{
    const struct process_info end = profile->processes.at[0];
    struct blob *last = history_read_last(history, history_find(history, &end));
    if (!last)
        return 0;
    profile_free(profile);
    int error = merge_load(profile, FOLD_THREADS, &last, 1);
    blob_drop(last);
    if (error)
        return error;
    struct process_info *info = &profile->processes.at[0];
    info->state = end.state;
    info->missing_processes = end.missing_processes;
    info->taken_unix_ns = max_u64(info->taken_unix_ns, end.taken_unix_ns);
    return 0;
}

int history_append(struct history *history, const struct blob *snapshot, uint64_t unix_ms,
                   uint64_t ahead_ns)
{
    struct profile profile;
    int error = merge_load(&profile, FOLD_THREADS, (struct blob *const *)&snapshot, 1);
    if (!error && profile.processes.count) {
        profile_shift(&profile, ahead_ns);
        pthread_mutex_lock(&history->lock);
        if (profile.processes.at[0].missing_processes)
            error = add_last_totals(history, &profile);
        if (!error)
            error = history_append_profile(history, &profile, unix_ms + ahead_ns / NS_PER_MS);
        pthread_mutex_unlock(&history->lock);
    }
    profile_free(&profile);
    return error;
}

static bool is_whole(const struct point *point)
{
    return point->bytes[POINT_TOTALS] && !point->is_damaged[POINT_TOTALS];
}

/* Of the points in one stretch of their spacing, the first stays; and so does the last before a
 * pause, and the last of all. Nor does one on the disk give way to one that is only in memory. */
static void thin(struct history *history, struct series *series, uint64_t now_unix_ms)
{
    for (uint32_t i = 1; i + 1 < series->points.count;) {
        const struct point *point = &series->points.at[i];
        uint64_t spacing_ms = history_spacing_ms(excess_u64(now_unix_ms, point->unix_ms));
        if (!spacing_ms)
            return;
        if (point[-1].unix_ms / spacing_ms == point->unix_ms / spacing_ms && is_whole(point - 1) &&
            point[1].unix_ms - point->unix_ms <= spacing_ms &&
            (point->held[POINT_TOTALS] || !point[1].held[POINT_TOTALS]))
            join_with_next(history, series, i);
        else
            i++;
    }
}

void history_thin(struct history *history, uint64_t now_unix_ms)
{
    pthread_mutex_lock(&history->lock);
    for (uint32_t i = 0; i < history->series.count; i++) {
        thin(history, &history->series.at[i], now_unix_ms);
        /* Lets a query in. Only the thread that records adds or removes a series. */
        pthread_mutex_unlock(&history->lock);
        pthread_mutex_lock(&history->lock);
    }
    pthread_mutex_unlock(&history->lock);
}

bool history_check_next(struct history *history)
{
    uint32_t at = 0;
    pthread_mutex_lock(&history->lock);
    while (at < history->series.count && history->series.at[at].is_checked)
        at++;
    struct series *series = at < history->series.count ? &history->series.at[at] : NULL;
    for (uint32_t i = 0; series && i < series->points.count * POINT_FILES; i++)
        blob_drop(
            history_read(history, series, &series->points.at[i / POINT_FILES], i % POINT_FILES));
    if (series)
        series->is_checked = true;
    pthread_mutex_unlock(&history->lock);
    return series;
}
