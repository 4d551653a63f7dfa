#include "server/history/name_sums.h"

#include "profile/merge.h"
#include "server/history/append.h"

#define MOST_APART 4
/* After a longer pause, a point with the old totals marks where the new ones begin. */
#define LONGEST_PAUSE_MS 5000

static uint64_t instance_of(const char *name, enum sum_kind kind)
{
    return (uint64_t)hash_index_hash(name, strlen(name), 1) << 32 |
           (hash_index_hash(name, strlen(name), 2) & ~3U) | 2 | kind;
}

static struct series *find(const struct history *history, uint64_t uid, const char *name,
                           enum sum_kind kind)
{
    return history_find(history,
                        &(struct process_info){.uid = uid, .instance = instance_of(name, kind)});
}

uint64_t name_sums_last_ms(const struct history *history, uint64_t uid, const char *name,
                           enum sum_kind kind)
{
    const struct series *series = find(history, uid, name, kind);
    return series ? history_last_ms(series) : 0;
}

bool name_sums_include(const struct series *series)
{
    return !series->pid && (series->instance | 1) == instance_of(series->name, SUM_OF_EVICTED);
}

static struct blob *read_last(const struct history *history, struct series *series)
{
    struct blob *totals = NULL;
    for (uint32_t at = series ? series->points.count : 0; at-- > 0 && !totals;)
        totals = history_read(history, series, &series->points.at[at], POINT_TOTALS);
    return totals;
}

static uint64_t first_start_ms(const struct addition *addition)
{
    struct process_info info;
    uint64_t unix_ms = addition->unix_ms;
    for (uint32_t i = 0; i < addition->snapshots.count; i++) {
        if (merge_first_info(addition->snapshots.at[i], &info) == 0)
            unix_ms = min_u64(unix_ms, info.started_unix_ns / NS_PER_MS);
    }
    return unix_ms + addition->ahead_ns / NS_PER_MS;
}

static int add_point(struct history *history, struct profile *profile, struct process_info whose,
                     uint64_t unix_ms)
{
    struct process_info *info = &profile->processes.at[0];
    info->uid = whose.uid;
    info->instance = whose.instance;
    info->state = PROCESS_EXITED;
    info->started_unix_ns = whose.started_unix_ns;
    info->taken_unix_ns = unix_ms * NS_PER_MS;
    memcpy(info->name, whose.name, sizeof info->name);
    return history_append_profile(history, profile, unix_ms);
}

int name_sums_add(struct history *history, enum sum_kind kind, const struct addition *addition)
{
    struct series *series = find(history, addition->uid, addition->name, kind);
    struct blob *before = read_last(history, series);
    uint64_t to_ms = addition->unix_ms + addition->ahead_ns / NS_PER_MS;
    uint64_t from_ms = first_start_ms(addition), last_ms = series ? history_last_ms(series) : 0;
    struct process_info whose = {.uid = addition->uid,
                                 .instance = instance_of(addition->name, kind),
                                 .started_unix_ns =
                                     (series ? series->started_ms : from_ms) * NS_PER_MS};
    memcpy(whose.name, addition->name, sizeof whose.name);

    struct profile profile;
    int error = merge_load(&profile, FOLD_ENDED, &before, before != NULL);
    if (!error && profile.processes.count && from_ms > last_ms + LONGEST_PAUSE_MS)
        error = add_point(history, &profile, whose, from_ms);
    for (uint32_t i = 0; i < addition->snapshots.count && !error; i++)
        error = profile_add(&profile, addition->snapshots.at[i]);
    if (!error && !profile.processes.count && !array_add(&profile.processes))
        error = -ENOMEM;
    if (!error) {
        profile.processes.at[0].processes += addition->lost;
        profile.processes.at[0].missing_processes += addition->lost;
        profile_shift(&profile, addition->ahead_ns);
        error = add_point(history, &profile, whose,
                          last_ms > to_ms + HISTORY_WRONG_MS ? to_ms : max_u64(to_ms, last_ms + 1));
    }
    profile_free(&profile);
    blob_drop(before);
    return error;
}

static bool has_series(struct history *history, const struct process_info *info)
{
    pthread_mutex_lock(&history->lock);
    bool has = history_find(history, info);
    pthread_mutex_unlock(&history->lock);
    return has;
}

int name_sums_record(struct history *history, const struct addition *ended, uint64_t *unwritten)
{
    struct addition rest = *ended;
    int error = 0, failure = 0;
    memset(&rest.snapshots, 0, sizeof rest.snapshots);
    for (uint32_t i = 0; i < ended->snapshots.count; i++) {
        struct blob *snapshot = ended->snapshots.at[i];
        struct process_info info;
        if (merge_first_info(snapshot, &info) == 0 &&
            (ended->snapshots.count <= MOST_APART || has_series(history, &info)))
            failure = history_append(history, snapshot,
                                     min_u64(info.taken_unix_ns / NS_PER_MS, ended->unix_ms),
                                     ended->ahead_ns);
        else if (array_add(&rest.snapshots))
            rest.snapshots.at[rest.snapshots.count - 1] = snapshot;
        else
            rest.lost++;
        error = error ? error : failure;
    }
    pthread_mutex_lock(&history->lock);
    failure = rest.snapshots.count || rest.lost ? name_sums_add(history, SUM_OF_BRIEF, &rest) : 0;
    pthread_mutex_unlock(&history->lock);
    *unwritten = failure ? rest.snapshots.count + rest.lost : 0;
    free(rest.snapshots.at);
    return error ? error : failure;
}
