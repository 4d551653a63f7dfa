#include "server/history/last_seen.h"

#include "core/util/clock.h"
#include "profile/merge.h"

static struct series *choose(struct history *history, const struct range_query *query)
{
    struct series *last = NULL, *first_after = NULL;
    for (uint32_t i = 0; i < history->series.count; i++) {
        struct series *series = &history->series.at[i];
        if (!series->points.count ||
            !query->is_meant(query->context, series->uid, series->pid, series->name))
            continue;
        if (series->started_ms <= query->window.to_unix_ns / NS_PER_MS)
            last = !last || history_last_ms(series) > history_last_ms(last) ? series : last;
        else if (!first_after || series->started_ms < first_after->started_ms)
            first_after = series;
    }
    return last ? last : first_after;
}

bool last_seen_find(struct history *history, const struct range_query *query,
                    struct last_seen *seen)
{
    struct process_info info;
    pthread_mutex_lock(&history->lock);
    struct series *series = choose(history, query);
    struct blob *totals = history_read_last(history, series);
    bool is_found = series && totals && merge_first_info(totals, &info) == 0;
    if (is_found) {
        *seen = (struct last_seen){
            .pid = series->pid,
            .state = info.state,
            .is_end_unseen = info.missing_processes != 0,
            .started_unix_ns = excess_u64(series->started_ms * NS_PER_MS, query->ahead_ns),
            .unix_ns = excess_u64(history_last_ms(series) * NS_PER_MS, query->ahead_ns)};
        memcpy(seen->name, series->name, sizeof seen->name);
    }
    pthread_mutex_unlock(&history->lock);
    blob_drop(totals);
    return is_found;
}
