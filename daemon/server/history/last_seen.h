/* What the history knows of the processes that a query means, whatever its window. It blocks, and
 * takes the history's lock. Callers: workers. */
#pragma once

#include "server/history/range_query.h"

/* Times are on the wall clock. */
struct last_seen {
    char name[LABEL_BYTES];
    uint64_t pid; /* 0 for a sum of processes */
    uint64_t state;
    bool is_end_unseen; /* it ended while no daemon ran, at some time after `unix_ns` */
    uint64_t started_unix_ns, unix_ns;
};

/* The one that was seen last of those that started before the window's end; or, if there is none,
 * the first after it. False if the history has none at all. */
bool last_seen_find(struct history *history, const struct range_query *query,
                    struct last_seen *seen);
