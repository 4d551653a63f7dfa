/* The table of queries, which is in table.c; parse.c fills a request in from it. Callers: the
 * socket, HTTP and the command line. */
#pragma once

#include "core/format/host_protocol.h"
#include "query/option.h"
#include "views/views.h"

#define QUERY_MOST_OPTIONS 14

struct query {
    const char *name;
    unsigned transports;
    enum detail detail; /* that it needs */
    const struct query_option *options[QUERY_MOST_OPTIONS + 1];
    const char *operands, *summary, *details, *example;
    /* A view has these two. They may reorder the profile, and give 0 or a negative errno. */
    json_view *put_json;
    text_view *put_text;
    /* Both may be NULL. Before its options are read, and after. */
    void (*set_defaults)(struct request *request);
    bool (*check)(struct request *request, uint64_t now_unix_ns, struct failure *failure);
    enum protocol_type
        control;       /* if set, it loads no profile, and running hosts get this message */
    bool has_baseline; /* it loads a second profile, to compare with */
    bool has_command;  /* its first operand and all after it are a command to run */
    bool has_no_json;
    bool takes_range_of_file; /* it lists single calls, which have times of their own */
    bool skips_restored;      /* an earlier daemon has counted the processes that died under it */
};

/* It ends with an entry that has no name. */
extern const struct query queries[];

/* A request is made in these steps, with option_set and request_add_target in between. The first
 * two take names in any case. The last checks that nothing is missing, and works out the window. */
bool query_start(struct request *request, const char *name, enum transport transport,
                 struct failure *failure);
const struct query_option *query_find_option(const struct query *query, const char *name,
                                             enum transport transport, struct failure *failure);
bool query_finish(struct request *request, uint64_t now_unix_ns, struct failure *failure);

/* A request without options. */
struct request query_request(const struct query *query);

/* Writes the reply of a view, as one line of JSON. */
int query_put_json(struct profile *profile, const struct request *request, struct sink *sink);
