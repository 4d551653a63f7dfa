/* Finds the snapshots that one side of a request comes down to: those that were gathered, a range
 * of the history, or what a page shows. It blocks. Callers: execute.c. */
#pragma once

#include "server/history/range_query.h"
#include "server/query/fanout.h"

/* What is asked of the processes, and their snapshots. A diff has a second, for its baseline. */
struct gathered_side {
    struct request request;
    struct fanout fanout;
    uint64_t asked_ns;
    /* A target that is neither attached nor among the ended, and what to say unless the history
     * has it. Nothing has been gathered then. */
    const char *unknown_target;
    struct failure absence;
};

struct input {
    const struct request *request;
    const struct peer *peer;
    struct blob *const *snapshots;
    size_t count;
    struct range_query query;
    struct blob *window; /* the one snapshot, unless they were gathered. The caller drops it */
};

/* Points `query` at the history, for the request's window. */
void input_aim(struct input *input, const struct request *request, const struct peer *peer);

/* With `only_aims`, the history is left for the caller to read. */
bool input_find(struct input *input, const struct gathered_side *side, const struct peer *peer,
                bool only_aims, struct failure *failure);
