#include "server/history/retention.h"

#include "server/history/name_sums.h"

#include <stdlib.h>
#include <string.h>

#define SUMMED_AT_ONCE 256

/* What is too much, and who is to give way. */
struct excess {
    bool is_of_count; /* or else of bytes */
    uint64_t uid;
    const char *name; /* NULL for any */
};

struct holding {
    uint64_t uid, bytes, count;
};

static const struct series *end_of(const struct archive *archive)
{
    return archive->series.at ? archive->series.at + archive->series.count : NULL;
}

static uint64_t weigh(const struct series *series, const struct excess *excess)
{
    if (!series->points.count || series->uid != excess->uid ||
        (excess->name && strcmp(series->name, excess->name) != 0))
        return 0;
    return excess->is_of_count ? !series->runs && !sums_include(series) : series->bytes;
}

/* Boyer and Moore's vote finds the only name that could have a majority. */
static const char *find_dominant(const struct archive *archive, struct excess excess)
{
    const char *leader = "";
    uint64_t lead = 0, all = 0, own = 0;
    for (struct series *series = archive->series.at; series != end_of(archive); series++) {
        uint64_t weight = weigh(series, &excess);
        bool agrees = strcmp(series->name, leader) == 0;
        leader = weight > lead ? series->name : leader;
        lead = agrees ? lead + weight : max_u64(lead, weight) - min_u64(lead, weight);
        all += weight;
    }
    excess.name = leader;
    for (struct series *series = archive->series.at; series != end_of(archive); series++)
        own += weigh(series, &excess);
    return own > all / 2 ? leader : NULL;
}

/* False if both caps hold. */
static bool find_excess(const struct archive *archive, uint64_t cap_bytes, struct excess *excess)
{
    ARRAY(struct holding) users = {0};
    struct holding all = {0}, most = {0};
    for (struct series *series = archive->series.at; series != end_of(archive); series++) {
        uint32_t at = 0;
        while (at < users.count && users.at[at].uid != series->uid)
            at++;
        if (!series->points.count || (at == users.count && !array_add(&users)))
            continue;
        users.at[at] = (struct holding){series->uid, users.at[at].bytes + series->bytes,
                                        users.at[at].count + 1};
        all = (struct holding){0, all.bytes + series->bytes, all.count + 1};
    }
    bool is_of_count = all.count > EVICTION_MOST_SERIES;
    for (uint32_t i = 0; i < users.count; i++) {
        if (is_of_count ? users.at[i].count > most.count : users.at[i].bytes > most.bytes)
            most = users.at[i];
    }
    free(users.at);
    *excess = (struct excess){is_of_count, most.uid};
    if (!is_of_count && all.bytes <= cap_bytes)
        return false;
    excess->name = find_dominant(archive, *excess);
    return true;
}

static struct series *find_oldest(const struct archive *archive, const struct excess *excess)
{
    struct series *oldest = NULL;
    uint64_t oldest_ms = UINT64_MAX;
    for (struct series *series = archive->series.at; series != end_of(archive); series++) {
        /* Without a dominant name a sum may go too, or many names could never be got rid of. */
        if (!series->points.count || series->uid != excess->uid ||
            (excess->name && !weigh(series, excess)))
            continue;
        uint64_t unix_ms =
            excess->is_of_count ? archive_last_ms(series) : series->points.at[0].unix_ms;
        oldest = unix_ms < oldest_ms ? series : oldest;
        oldest_ms = min_u64(oldest_ms, unix_ms);
    }
    return oldest;
}

static void drop_points(const struct archive *archive, struct series *series)
{
    while (series->points.count)
        archive_drop_point(archive, series, series->points.count - 1);
}

static void sum_oldest(struct archive *archive, struct excess excess)
{
    struct addition addition = {excess.uid};
    memcpy(addition.name, excess.name, sizeof addition.name);
    addition.unix_ms = sums_last_ms(archive, addition.uid, addition.name, SUM_OF_EVICTED);
    struct series *series;
    for (int i = 0; i < SUMMED_AT_ONCE && (series = find_oldest(archive, &excess)); i++) {
        struct blob **totals = array_add(&addition.snapshots);
        if (totals)
            *totals = archive_read(archive, series, &series->points.at[series->points.count - 1],
                                   POINT_TOTALS);
        addition.lost += !totals || !*totals;
        addition.snapshots.count -= totals && !*totals;
        addition.unix_ms = max_u64(addition.unix_ms, archive_last_ms(series));
        drop_points(archive, series);
    }
    if (sums_add(archive, SUM_OF_EVICTED, &addition) != 0)
        archive->report(archive->folder, "could not take a sum of its oldest processes");
    while (addition.snapshots.count)
        blob_drop(addition.snapshots.at[--addition.snapshots.count]);
    free(addition.snapshots.at);
}

void eviction_run(struct archive *archive, uint64_t cap_bytes)
{
    struct excess excess;
    struct series *oldest;
    pthread_mutex_lock(&archive->lock);
    while (find_excess(archive, cap_bytes, &excess) && (oldest = find_oldest(archive, &excess))) {
        if (!excess.is_of_count)
            archive_drop_point(archive, oldest, 0);
        else if (excess.name)
            sum_oldest(archive, excess);
        else
            drop_points(archive, oldest);
    }
    archive_sweep(archive);
    pthread_mutex_unlock(&archive->lock);
}
