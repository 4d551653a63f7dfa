#include "server/history/name_sums.h"

#include "profile/merge.h"
#include "server/history/append.h"

#define MOST_APART 4
/* After a longer pause, a point with the old totals marks where the new ones begin. */
#define LONGEST_PAUSE_MS 5000

/* FNV-1a, which is the same in every daemon, so that each goes on with the sums of the last. */
static uint64_t instance_of(const char *name, enum sum_kind kind)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
    return hash << 2 | 2 | kind;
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

static uint64_t first_start_ms(const struct addition *addition)
{
    struct process_info info;
    uint64_t unix_ms =
        min_u64(addition->unix_ms, addition->lost_since_ms ? addition->lost_since_ms : UINT64_MAX);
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

static void expect_sum(const struct addition *addition, uint64_t sum_ms)
{
    for (uint32_t i = 0; i < addition->ledger_entries.count; i++)
        addition->expect_sum(addition->ledger_entries.at[i], sum_ms);
}

int name_sums_add(struct history *history, enum sum_kind kind, const struct addition *addition)
{
    struct series *series = find(history, addition->uid, addition->name, kind);
    struct blob *before = history_read_last(history, series);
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
        error = add_point(history, &profile, whose, min_u64(from_ms, to_ms - 1));
    for (uint32_t i = 0; i < addition->snapshots.count && !error; i++)
        error = profile_add(&profile, addition->snapshots.at[i]);
    if (!error && !profile.processes.count && !array_add(&profile.processes))
        error = -ENOMEM;
    if (!error) {
        profile.processes.at[0].processes += addition->lost;
        profile.processes.at[0].missing_processes += addition->lost;
        profile_shift(&profile, addition->ahead_ns);
        to_ms = last_ms > to_ms + HISTORY_WRONG_MS ? to_ms : max_u64(to_ms, last_ms + 1);
        expect_sum(addition, to_ms);
        if ((error = add_point(history, &profile, whose, to_ms)))
            expect_sum(addition, 0);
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

/* The last quarter of the memory for a full disk is kept for counting those that do not fit. */
static int add_or_count(struct history *history, struct addition *rest)
{
    bool has_room = history->held_bytes <= history->most_held_bytes / 4 * 3;
    int error = has_room ? name_sums_add(history, SUM_OF_BRIEF, rest) : -ENOSPC;
    if (!error || (has_room && !rest->snapshots.count))
        return error;
    rest->lost_since_ms = first_start_ms(rest) - rest->ahead_ns / NS_PER_MS;
    rest->lost += rest->snapshots.count;
    rest->snapshots.count = 0;
    return name_sums_add(history, SUM_OF_BRIEF, rest);
}

int name_sums_record(struct history *history, const struct addition *ended, uint64_t *unwritten)
{
    struct addition rest = *ended;
    int error = 0;
    memset(&rest.snapshots, 0, sizeof rest.snapshots);
    for (uint32_t i = 0; i < ended->snapshots.count; i++) {
        struct blob *snapshot = ended->snapshots.at[i];
        struct process_info info;
        bool is_whole = merge_first_info(snapshot, &info) == 0;
        bool is_known = is_whole && has_series(history, &info);
        if (is_known || (is_whole && ended->snapshots.count <= MOST_APART)) {
            int failure = history_append(history, snapshot,
                                         min_u64(info.taken_unix_ns / NS_PER_MS, ended->unix_ms),
                                         ended->ahead_ns);
            if (!failure)
                continue;
            error = failure;
        }
        /* With a series, its earlier calls would be in the history twice. */
        if (is_known || !array_push(&rest.snapshots, snapshot))
            rest.lost++;
    }
    pthread_mutex_lock(&history->lock);
    if (error)
        history_sweep(history);
    int failure = rest.snapshots.count || rest.lost ? add_or_count(history, &rest) : 0;
    pthread_mutex_unlock(&history->lock);
    *unwritten = failure ? rest.snapshots.count + rest.lost : 0;
    free(rest.snapshots.at);
    return error ? error : failure;
}
