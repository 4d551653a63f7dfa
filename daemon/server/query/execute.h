/* Makes a request's reply from its snapshots. It blocks. Callers: scheduler.c's workers. */
#pragma once

#include "query/table.h"
#include "server/query/input.h"

/* Takes `reply` over. After a failure, which then has a code, that is the error as JSON, or NULL if
 * there was no memory even for that. Never called from inside the call that asks. */
typedef void (*query_done)(void *context, struct blob *reply, const struct failure *failure);

struct question {
    struct request request;
    struct peer peer;
    query_done done;
    void *context;
    /* A profile of some seconds is two questions: the first's reply is the second's `earlier`. */
    bool is_first_of_two;
    const struct blob *earlier;
    /* If set, the reply goes through this, though no failure does. */
    int (*encode)(struct sink *sink, sink_filler fill, void *context);
};

#define REPLY_MAX_BYTES (64 * (size_t)MIB)

/* How the daemon answers a query. */
struct responder {
    const char *query; /* NULL for the views */
    sink_filler put;
    size_t most_bytes;
    bool is_heavy;           /* it may take seconds */
    bool reads_history_only; /* by itself, and so needs no snapshots */
};

const struct responder *execute_responder(const struct query *query);

/* NULL after a failure. */
struct blob *execute_query(const struct question *question, const struct gathered_side sides[2],
                           struct failure *failure);
