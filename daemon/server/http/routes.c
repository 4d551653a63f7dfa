#include "server/http/routes.h"

#include "core/format/parse_value.h"
#include "core/util/clock.h"
#include "query/table.h"

#define SECONDS_BY_DEFAULT 30
/* What Pyroscope takes, with room to spare. */
#define PPROF_MOST_STACKS 15000
#define PPROF_MOST_BYTES (3 * (uint64_t)MIB)

/* Of the samples of that kind, or for NULL of the scopes. */
static bool start_pprof(struct route *route, const struct sample_kind *kind,
                        struct failure *failure)
{
    struct request *request = &route->request;
    if (!query_start(request, "export", TRANSPORT_HTTP, failure) ||
        !(request->export.format = export_find("pprof", false, failure)))
        return false;
    route->is_pprof = request->export.is_scrape = request->ended = true;
    /* Of these Go gives the totals at once, so scrapers do not wait for them. */
    route->seconds =
        kind && (kind->unit == SAMPLE_UNIT_BYTES || kind == &sample_kinds[SAMPLE_KIND_WAIT])
            ? 0
            : SECONDS_BY_DEFAULT;
    request->samples = kind;
    request->sample_kind = kind ? (uint32_t)(kind - sample_kinds) : 0;
    request->export.scopes = !kind;
    request->limit = PPROF_MOST_STACKS;
    request->export.limit_bytes = PPROF_MOST_BYTES;
    return true;
}

bool routes_start(struct route *route, const char *untrusted_path, struct failure *failure)
{
    *route = (struct route){0};
    if (strcmp(untrusted_path, "/debug/pprof/wall") == 0)
        return start_pprof(route, NULL, failure);
    for (const struct sample_kind *kind = sample_kinds; kind->name; kind++) {
        if (kind->pprof_route && strcmp(untrusted_path, kind->pprof_route) == 0)
            return start_pprof(route, kind, failure);
    }
    const char *name = strcmp(untrusted_path, "/metrics") == 0 ? "metrics"
                       : strncmp(untrusted_path, "/api/", strlen("/api/")) == 0
                           ? untrusted_path + strlen("/api/")
                           : NULL;
    if (name && !query_start(&route->request, name, TRANSPORT_HTTP, failure))
        return false;
    route->is_scrape = name && strcmp(route->request.query->name, "metrics") == 0;
    return name ||
           fail(failure, "unknown_query",
                "there is nothing at %.200s. Use /, /api/QUERY, /metrics, /debug/pprof/wall or "
                "/debug/pprof/profile.",
                untrusted_path);
}

static bool take_seconds(struct route *route, const char *value, struct failure *failure)
{
    uint64_t millionths = 0, ns = 0;
    const char *rest = parse_decimal(value, &millionths);
    if (rest && !*rest)
        ns = min_u64(millionths, UINT64_MAX / 1000) * 1000;
    else
        time_parse_duration(value, &ns);
    route->seconds = ns / NS_PER_S;
    return (route->seconds >= 1 && route->seconds <= ROUTE_MOST_SECONDS && ns % NS_PER_S == 0) ||
           fail(failure, "bad_request",
                "cannot wait \"%.100s\" seconds. Give a whole number from 1 to %d, or ask the "
                "history "
                "with last=1h.",
                value, ROUTE_MOST_SECONDS);
}

bool routes_take(struct route *route, const char *untrusted_key, char *untrusted_value,
                 struct failure *failure)
{
    struct request *request = &route->request;
    const char *value = untrusted_value ? untrusted_value : "";
    /* Scrapers add arguments of their own. */
    if (route->is_scrape || !untrusted_key[0])
        return true;
    if (route->is_pprof && strcmp(untrusted_key, "seconds") == 0)
        return take_seconds(route, value, failure);
    /* Go's clients may ask for a garbage collection first, or for the binary form. */
    if (route->is_pprof && (strcmp(untrusted_key, "gc") == 0 ||
                            (strcmp(untrusted_key, "debug") == 0 && strcmp(value, "0") == 0)))
        return true;
    if (strcmp(untrusted_key, "target") == 0)
        return request_add_target(request, untrusted_value ? untrusted_value : (char[]){""},
                                  failure);
    const struct query_option *option =
        query_find_option(request->query, untrusted_key, TRANSPORT_SOCKET, failure);
    return option &&
           option_set(request, option, !option->value && !value[0] ? "true" : value, failure);
}

bool routes_finish(struct route *route, struct failure *failure)
{
    struct request *request = &route->request;
    if (time_range_is_given(request->range))
        route->seconds = 0;
    if (route->seconds && request->threads)
        return fail(failure, "bad_request",
                    "a profile of some seconds has its threads merged. Leave out `threads`.");
    bool is_whole = query_finish(request, clock_ns(CLOCK_REALTIME), failure);
    route->format = strcmp(request->query->name, "export") == 0 ? request->export.format : NULL;
    return is_whole;
}

const char *routes_media_type(const struct route *route)
{
    if (route->is_scrape)
        return export_find("prometheus", false, &(struct failure){0})->media_type;
    return route->format ? route->format->media_type : "application/json";
}

unsigned routes_status(const struct failure *failure)
{
    static const struct {
        const char *code;
        unsigned status;
    } statuses[] = {{"", 200},           {"bad_request", 400},
                    {"no_token", 401},   {"unknown_query", 404},
                    {"no_history", 404}, {"no_such_target", 404},
                    {"read_only", 405},  {"too_large", 413},
                    {"not_built", 501},  {"busy", 503}};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        if (strcmp(statuses[i].code, failure->code) == 0)
            return statuses[i].status;
    }
    return 500;
}
