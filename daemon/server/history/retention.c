#include "server/history/retention.h"

#include "server/history/name_sums.h"

#define SUMMED_AT_ONCE 256

/* What is too much, and who is to give way. */
struct excess {
    bool is_of_count; /* or else of bytes */
    uint64_t uid;
    const char *name; /* NULL for any */
};

struct usage {
    uint64_t uid, bytes, count;
};

static const struct series *end_of(const struct history *history)
{
    return history->series.at ? history->series.at + history->series.count : NULL;
}

static uint64_t weigh(const struct series *series, const struct excess *excess)
{
    if (!series->points.count || series->uid != excess->uid ||
        (excess->name && strcmp(series->name, excess->name) != 0))
        return 0;
    return excess->is_of_count ? !series->runs && !name_sums_include(series) : series->bytes;
}

/* Boyer and Moore's vote finds the only name that could have a majority. */
static const char *find_dominant(const struct history *history, struct excess excess)
{
    const char *leader = "";
    uint64_t lead = 0, all = 0, own = 0;
    for (struct series *series = history->series.at; series != end_of(history); series++) {
        uint64_t weight = weigh(series, &excess);
        bool agrees = strcmp(series->name, leader) == 0;
        leader = weight > lead ? series->name : leader;
        lead = agrees ? lead + weight : max_u64(lead, weight) - min_u64(lead, weight);
        all += weight;
    }
    excess.name = leader;
    for (struct series *series = history->series.at; series != end_of(history); series++)
        own += weigh(series, &excess);
    return own > all / 2 ? leader : NULL;
}

/* False if both caps hold. */
static bool find_excess(const struct history *history, uint64_t cap_bytes, struct excess *excess)
{
    ARRAY(struct usage) users = {0};
    struct usage all = {0}, most = {0};
    for (struct series *series = history->series.at; series != end_of(history); series++) {
        uint32_t at = 0;
        while (at < users.count && users.at[at].uid != series->uid)
            at++;
        if (!series->points.count || (at == users.count && !array_add(&users)))
            continue;
        users.at[at] =
            (struct usage){series->uid, users.at[at].bytes + series->bytes, users.at[at].count + 1};
        all = (struct usage){0, all.bytes + series->bytes, all.count + 1};
    }
    bool is_of_count = all.count > RETENTION_MOST_SERIES;
    for (uint32_t i = 0; i < users.count; i++) {
        if (is_of_count ? users.at[i].count > most.count : users.at[i].bytes > most.bytes)
            most = users.at[i];
    }
    free(users.at);
    *excess = (struct excess){is_of_count, most.uid};
    if (!is_of_count && all.bytes <= cap_bytes)
        return false;
    excess->name = find_dominant(history, *excess);
    return true;
}

static struct series *find_oldest(const struct history *history, const struct excess *excess)
{
    struct series *oldest = NULL;
    uint64_t oldest_ms = UINT64_MAX;
    for (struct series *series = history->series.at; series != end_of(history); series++) {
        /* Without a dominant name a sum may go too, or many names could never be got rid of. */
        if (!series->points.count || series->uid != excess->uid ||
            (excess->name && !weigh(series, excess)))
            continue;
        uint64_t unix_ms =
            excess->is_of_count ? history_last_ms(series) : series->points.at[0].unix_ms;
        oldest = unix_ms < oldest_ms ? series : oldest;
        oldest_ms = min_u64(oldest_ms, unix_ms);
    }
    return oldest;
}

static void drop_points(struct history *history, struct series *series)
{
    while (series->points.count)
        history_drop_point(history, series, series->points.count - 1);
}

static void sum_oldest(struct history *history, struct excess excess)
{
    struct addition addition = {excess.uid};
    memcpy(addition.name, excess.name, sizeof addition.name);
    addition.unix_ms = name_sums_last_ms(history, addition.uid, addition.name, SUM_OF_EVICTED);
    struct series *series;
    for (int i = 0; i < SUMMED_AT_ONCE && (series = find_oldest(history, &excess)); i++) {
        struct blob **totals = array_add(&addition.snapshots);
        if (totals)
            *totals = history_read(history, series, &series->points.at[series->points.count - 1],
                                   POINT_TOTALS);
        addition.lost += !totals || !*totals;
        addition.snapshots.count -= totals && !*totals;
        addition.unix_ms = max_u64(addition.unix_ms, history_last_ms(series));
        drop_points(history, series);
    }
    if (name_sums_add(history, SUM_OF_EVICTED, &addition) != 0)
        history->report(history->folder, "could not take a sum of its oldest processes");
    while (addition.snapshots.count)
        blob_drop(addition.snapshots.at[--addition.snapshots.count]);
    free(addition.snapshots.at);
}

void retention_run(struct history *history, uint64_t cap_bytes)
{
    struct excess excess;
    struct series *oldest;
    pthread_mutex_lock(&history->lock);
    while (find_excess(history, cap_bytes, &excess) && (oldest = find_oldest(history, &excess))) {
        /* Their sum would be only in memory, whose cap bounds the count meanwhile. */
        if (excess.is_of_count && history->held_bytes)
            break;
        if (!excess.is_of_count)
            history_drop_point(history, oldest, 0);
        else if (excess.name)
            sum_oldest(history, excess);
        else
            drop_points(history, oldest);
    }
    history_sweep(history);
    pthread_mutex_unlock(&history->lock);
}
