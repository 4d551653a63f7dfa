/* Turns a URL's path and arguments into a request. Callers: server.c. */
#pragma once

#include "export/formats.h"

#define ROUTE_MOST_SECONDS 300

struct route {
    struct request request;
    bool is_gzipped; /* by HTTP's content coding */
    bool is_pprof, is_scrape;
    const struct format *format; /* of an export */
    uint64_t seconds;            /* for pprof: how long to wait, and so what the profile covers */
};

/* In this order. The strings must last as long as the route; a switch may have no value. */
bool routes_start(struct route *route, const char *untrusted_path, struct failure *failure);
bool routes_take(struct route *route, const char *untrusted_key, char *untrusted_value,
                 struct failure *failure);
bool routes_finish(struct route *route, struct failure *failure);

const char *routes_media_type(const struct route *route);
unsigned routes_status(const struct failure *failure);
