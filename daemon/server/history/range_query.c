#include "server/history/range_query.h"

#include "core/util/clock.h"
#include "profile/merge.h"
#include "profile/save.h"
#include "server/history/append.h"
#include "server/history/name_sums.h"

#include <errno.h>
#include <stdlib.h>

#define LEAST_REACH_MS 60000

/* A process's bounds are its start, its points, and its latest snapshot if there is one. */
struct life {
    const struct archive *archive;
    struct series *series;
    struct blob *latest;
    uint64_t latest_ms;
    bool has_damage;
};

typedef ARRAY(struct blob *) blobs;

static uint32_t last_bound(const struct life *life)
{
    return life->series->points.count + (life->latest != NULL);
}

static struct point *point_at(const struct life *life, uint32_t bound)
{
    return bound && bound <= life->series->points.count ? &life->series->points.at[bound - 1]
                                                        : NULL;
}

static uint64_t bound_ms(const struct life *life, uint32_t bound)
{
    return point_at(life, bound) ? point_at(life, bound)->unix_ms
           : bound               ? life->latest_ms
                                 : life->series->started_ms;
}

/* False if the process did not run in the window. */
static bool find_bounds(const struct life *life, const struct recall *recall, uint32_t *low,
                        uint32_t *high)
{
    uint64_t now_ms = recall->now_unix_ns / NS_PER_MS,
             from_ms = recall->window.from_unix_ns / NS_PER_MS;
    uint64_t to_ms = min_u64(recall->window.to_unix_ns / NS_PER_MS, UINT64_MAX / 2);
    uint32_t last = last_bound(life);
    if (!last || bound_ms(life, last) < from_ms || bound_ms(life, 0) > to_ms)
        return false;
    for (*low = 0; *low + 1 < last && bound_ms(life, *low + 1) <= from_ms;)
        ++*low;
    for (*high = *low + 1; *high < last && bound_ms(life, *high) < to_ms;)
        ++*high;
    /* Across a gap, such as the time before the daemon came, a little less is nearer the mark than
     * a lot more. */
    uint64_t reach_ms =
        max_u64(max_u64(excess_u64(min_u64(to_ms, now_ms), from_ms), LEAST_REACH_MS),
                upkeep_spacing_ms(excess_u64(now_ms, from_ms)));
    *low += *low + 1 < *high && excess_u64(from_ms, bound_ms(life, *low)) > reach_ms;
    *high -= *low + 1 < *high && excess_u64(bound_ms(life, *high), to_ms) > reach_ms;
    return true;
}

static struct blob *read_point(struct life *life, uint32_t bound, enum point_file file)
{
    struct point *point = point_at(life, bound);
    struct blob *snapshot = point ? archive_read(life->archive, life->series, point, file) : NULL;
    life->has_damage |= point && !snapshot && (point->bytes[file] || file == POINT_TOTALS);
    return snapshot;
}

/* Moves outwards past damage, and inwards where there is nothing further out. NULL for the latest
 * snapshot, or with `*high` at `low` for nothing. */
static struct blob *read_end(struct life *life, uint32_t low, uint32_t *high)
{
    uint32_t wanted = *high;
    struct blob *end;
    for (; *high <= last_bound(life); ++*high) {
        if ((end = read_point(life, *high, POINT_TOTALS)) || !point_at(life, *high))
            return end;
    }
    for (*high = wanted - 1; *high > low; --*high) {
        if ((end = read_point(life, *high, POINT_TOTALS)))
            return end;
    }
    return NULL;
}

/* Most of a long window's calls would be thinned out again, so they are not read. */
struct sieve {
    const struct recall *recall;
    uint64_t floor_ns;
    uint64_t longest_ns[4096]; /* by name, shared beyond that many */
};

static bool could_stay(void *context, const struct profile *profile, const struct item *call)
{
    struct sieve *sieve = context;
    uint64_t *longest_ns = &sieve->longest_ns[call->slow.name % COUNT_OF(sieve->longest_ns)];
    if (call->slow.duration_ns < min_u64(sieve->floor_ns, *longest_ns) ||
        !slows_is_match(&profile->scopes.list.at[call->slow.name], slows_tag(call),
                        sieve->recall->match, sieve->recall->tag))
        return false;
    *longest_ns = max_u64(*longest_ns, call->slow.duration_ns);
    return true;
}

static void thin(struct slows *slows, struct sieve *sieve)
{
    slows_settle(slows);
    if (slows->calls.count >= RECALL_SLOW_CALLS)
        sieve->floor_ns =
            max_u64(sieve->floor_ns, slows->calls.at[RECALL_SLOW_CALLS - 1].is.duration_ns);
    slows_thin(slows, RECALL_SLOW_CALLS);
}

static int add_slow_calls(struct life *life, const struct recall *recall, uint32_t low,
                          uint32_t high, struct profile *profile)
{
    const struct facts facts = profile->processes.at[0];
    struct sieve sieve = {recall};
    int error = 0;
    /* After a step of the clock, two copies of a call would not be known for the same. */
    uint32_t first = recall->ahead_ns ? high - 1 : low;
    slows_narrow(&profile->slows, first ? bound_ms(life, first) * NS_PER_MS : 0,
                 facts.taken_unix_ns + NS_PER_S);
    slows_match(&profile->slows, &profile->scopes, recall->match, recall->tag);
    profile->wants_slow_call = could_stay;
    profile->context = &sieve;
    for (uint32_t bound = low + 1; bound <= high && !error; bound++) {
        struct blob *calls = read_point(life, bound, POINT_SLOW_CALLS);
        error = calls ? profile_add(profile, calls) : 0;
        blob_drop(calls);
        if (profile->slows.calls.count > 3 * RECALL_SLOW_CALLS)
            thin(&profile->slows, &sieve);
    }
    profile->wants_slow_call = NULL;
    profile->context = NULL;
    profile->processes.at[0] = facts;
    thin(&profile->slows, &sieve);
    return error;
}

static int make_window(struct life *life, const struct recall *recall, uint32_t low, uint32_t high,
                       struct blob **result)
{
    struct profile profile;
    struct blob *start = NULL, *end = read_end(life, low, &high);
    while (low && low < high && !(start = read_point(life, low, POINT_TOTALS)))
        low--;
    int error = combine_load(&profile, FOLD_THREADS, end ? &end : &life->latest, low < high);
    struct facts before = {0};
    if (!end)
        profile_shift(&profile, recall->ahead_ns);
    if (!error && start)
        error = profile_subtract(&profile, start);
    if (!error && start && sums_include(life->series) && combine_first_facts(start, &before) == 0) {
        profile.processes.at[0].processes =
            excess_u64(profile.processes.at[0].processes, before.processes);
        profile.processes.count = profile.processes.at[0].processes != 0;
    }
    if (!error && profile.processes.count && recall->wants_slow_calls)
        error = add_slow_calls(life, recall, low, high, &profile);
    for (uint32_t bound = low + 1; bound <= high && point_at(life, bound); bound++)
        life->has_damage |= point_at(life, bound)->is_damaged[POINT_TOTALS] ||
                            point_at(life, bound)->is_damaged[POINT_SLOW_CALLS];
    if (!error && profile.processes.count) {
        struct facts *facts = &profile.processes.at[0];
        facts->window_unix_ns = max_u64(facts->window_unix_ns, max_u64(facts->started_unix_ns, 1));
        facts->damaged_windows = life->has_damage;
        profile_shift(&profile, -recall->ahead_ns);
        error = save_profile(
            &profile, SAVE_TOTALS | (recall->wants_slow_calls ? SAVE_SLOW_CALLS : 0), result);
    }
    profile_free(&profile);
    blob_drop(start);
    blob_drop(end);
    return error;
}

static int add_life(struct life life, const struct recall *recall, blobs *windows, size_t *bytes)
{
    uint32_t low, high;
    struct blob *window = NULL;
    int error = find_bounds(&life, recall, &low, &high)
                    ? make_window(&life, recall, low, high, &window)
                    : 0;
    if (!window)
        return error;
    if (!array_add(windows)) {
        blob_drop(window);
        return -ENOMEM;
    }
    windows->at[windows->count - 1] = window;
    return (*bytes += window->length) > SNAPSHOT_LIMIT_BYTES ? -EFBIG : 0;
}

/* Whether the history has the end of that process, in a series that is being asked about. Its own
 * snapshot has more slow calls, but is on the wall clock as it was then. */
static bool is_recorded(const struct archive *archive, const struct recall *recall,
                        const struct facts *facts, const struct series *series)
{
    if (series)
        return series->has_ended && clock_is_step(archive_last_ms(series) * NS_PER_MS -
                                                  facts->taken_unix_ns - recall->ahead_ns);
    return recall->is_meant(recall->context, facts->uid, 0, facts->name) &&
           (sums_last_ms(archive, facts->uid, facts->name, SUM_OF_BRIEF) ||
            sums_last_ms(archive, facts->uid, facts->name, SUM_OF_EVICTED));
}

static int add_lives(struct archive *archive, const struct recall *recall, blobs *windows)
{
    size_t bytes = 0;
    bool *is_done = calloc(archive->series.count + 1, sizeof *is_done);
    int error = is_done ? 0 : -ENOMEM;
    for (size_t i = 0; i < recall->latest_count && !error; i++) {
        struct facts facts;
        /* A sum of ended processes has no place in time, and the history has each of them. */
        if ((error = combine_first_facts(recall->latest[i], &facts)) || !facts.instance)
            continue;
        struct series *series = archive_find(archive, &facts);
        if (facts.state >= PROCESS_EXITED && is_recorded(archive, recall, &facts, series))
            continue;
        uint64_t latest_ms = (facts.taken_unix_ns + recall->ahead_ns) / NS_PER_MS;
        struct series unrecorded = {
            .started_ms =
                min_u64((facts.started_unix_ns + recall->ahead_ns) / NS_PER_MS, latest_ms)};
        if (series)
            is_done[series - archive->series.at] = true;
        error = add_life(
            (struct life){archive, series ? series : &unrecorded, recall->latest[i], latest_ms},
            recall, windows, &bytes);
    }
    for (uint32_t i = archive->series.count; i-- > 0 && !error;) {
        struct series *series = &archive->series.at[i];
        if (!is_done[i] &&
            recall->is_meant(recall->context, series->uid, series->pid, series->name))
            error = add_life((struct life){archive, series}, recall, windows, &bytes);
    }
    free(is_done);
    return error;
}

int recall_window(struct archive *archive, const struct recall *recall, struct blob **result)
{
    blobs windows = {0};
    *result = NULL;
    pthread_mutex_lock(&archive->lock);
    int error = add_lives(archive, recall, &windows);
    pthread_mutex_unlock(&archive->lock);
    if (!error)
        error = windows.count ? combine_side_by_side(windows.at, windows.count, result) : -ENODATA;
    while (windows.count)
        blob_drop(windows.at[--windows.count]);
    free(windows.at);
    return error;
}
