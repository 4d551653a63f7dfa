/* Answers questions, from the socket and from HTTP. */
#pragma once

#include "server/peer.h"
#include "views/request.h"

/* Takes `reply` over. After a failure, which then has a code, that is the error as JSON, or NULL if
 * there was no memory even for that. Never called from inside the two calls below. */
typedef void (*query_done)(void *context, struct blob *reply, const struct failure *failure);

struct question {
    struct request request;
    struct peer peer;
    query_done done;
    void *context;
    /* For the time between two moments: the reply to the first question is `earlier` in the second.
     */
    bool is_first_of_two;
    const struct blob *earlier;
    /* If set, the reply goes through this, though no failure does. */
    int (*encode)(struct sink *sink, sink_filler fill, void *context);
};

/* Both give false if memory is out, and `done` will not be called. What the question points to
 * must last until then. */
bool query_ask(const struct question *question);
bool query_ask_line(const char *untrusted_line, size_t length, const struct peer *peer,
                    query_done done, void *context);
