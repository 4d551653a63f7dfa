/* Reads a range of time out of the history. It blocks, and takes its lock. Callers: workers. */
#pragma once

#include "request/request.h"
#include "server/history/store.h"

/* For each process: the slowest, and the slowest of as many names as fit. */
#define RANGE_SLOW_CALLS 500

struct range_query {
    struct interval window;
    uint64_t now_unix_ns;
    bool wants_slow_calls;
    struct slow_filter filter;
    /* Whether a process is one of those that are asked about. */
    bool (*is_meant)(void *context, uint64_t uid, uint64_t pid, const char *name);
    void *context;
    /* One process each, as it is now or as it ended. They serve as the last point. */
    struct blob *const *latest;
    size_t latest_count;
    /* Of the history over the wall clock. The window and `now` are in its time; `latest` and the
     * result are not. */
    uint64_t ahead_ns;
    uint64_t step_ms; /* between the youngest points */
};

/* One snapshot, with a process for each that ran in the window; -ENODATA if none did. Each covers
 * the window from the last point before it to the first after it, unless that is far away. */
int range_query_run(struct history *history, const struct range_query *query, struct blob **result);

/* It blocks, and takes the history's lock. */
int timeseries_put_json(struct history *history, const struct range_query *query,
                        const struct request *request, struct sink *sink);
