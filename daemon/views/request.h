/* What can be asked. The socket, the command line and --help all read these two tables. */
#pragma once

#include "core/link.h"
#include "views/figures.h"
#include "views/when.h"

#define REQUEST_MAX_TARGETS 256

struct format;

enum option_id {
    OPTION_MATCH,
    OPTION_SORT,
    OPTION_LIMIT,
    OPTION_THREADS,
    OPTION_CLASSIC,
    OPTION_OUTPUT,
    OPTION_DETAIL,
    OPTION_SLOW_MATCH, /* these two choose the slow calls of a window that is dumped */
    OPTION_SLOW_TAG,
    OPTION_PATTERN,
    OPTION_BUDGET,
    OPTION_SAMPLE,
    OPTION_BY,
    OPTION_STACKS,
    OPTION_FUNCTION, /* this and the next three are in the order of the sides */
    OPTION_MODULE,
    OPTION_THREAD,
    OPTION_SCOPE,
    OPTION_TAG,
    OPTION_METRIC,
    OPTION_FAIL_OVER,
    OPTION_MIN_CALLS,
    OPTION_FORMAT,
    OPTION_SAMPLES,
    OPTION_IDLE,
    OPTION_ENDED,
    OPTION_NAME,
    OPTION_SPAN,
    OPTION_PARTS,
    OPTION_LAST, /* this and the rest are times */
    OPTION_FROM,
    OPTION_TO,
    OPTION_BASE_FROM,
    OPTION_BASE_TO,
    OPTION_INTERVAL,
    OPTIONS
};
#define TAKES(id) (UINT64_C(1) << OPTION_##id)

/* What a sample can be counted by. */
enum side { SIDE_FUNCTION, SIDE_MODULE, SIDE_THREAD, SIDE_SCOPE, SIDES };

/* HTTP takes the options of the socket. */
enum door { DOOR_SOCKET = 1, DOOR_COMMAND_LINE = 2, DOOR_HTTP = 4 };

struct request_option {
    const char *name;
    const char *value; /* what --help calls it; NULL for a switch */
    unsigned doors;
    const char *help;
    char letter;
};

/* Its strings belong to whoever parsed it. */
struct request {
    const struct query *query;
    const char *targets[REQUEST_MAX_TARGETS];
    uint32_t target_count;
    const char *match, *output, *pattern, *budget, *sample, *tag, *name, *parts;
    const char *only[SIDES];
    char **command; /* ends with NULL */
    enum side by;
    enum figure sort;
    uint64_t limit; /* UINT64_MAX for none */
    bool threads, classic, stacks, idle, span;
    bool ended;           /* no target means the processes that have ended too */
    bool samples, scopes; /* with neither, an export has scopes if there are any */
    const struct format *format;
    uint64_t limit_bytes; /* of an export's stacks; 0 for none */
    uint64_t interval_ns;
    enum detail detail;

    struct when when, base_when;
    struct interval window, base_window; /* set by request_finish; all zero for none */

    enum figure metric;
    uint64_t fail_over_ppm; /* UINT64_MAX for none */
    uint64_t min_calls;
};

enum query_kind {
    QUERY_VIEW,
    QUERY_FACTS, /* a view that needs no trees, and covers ended processes too */
    QUERY_DIFF,  /* a view of two profiles */
    QUERY_DUMP,
    QUERY_CONTROL,
    QUERY_EXPORT,
    QUERY_TREND, /* needs the history alone */
    QUERY_PAGE,  /* several views at once, for the page */
    QUERY_METRICS,
    QUERY_TOP,
    QUERY_DOCTOR,
    QUERY_RUN,
    QUERY_KINDS
};

/* Views may reorder the profile. They give 0 or a negative errno. */
struct query {
    const char *name;
    enum query_kind kind;
    uint64_t options;
    const char *operands, *summary, *details, *example;
    int (*put_json)(struct profile *profile, const struct request *request, struct json *json);
    int (*put_text)(struct profile *profile, const struct request *request,
                    const struct screen *screen);
    enum detail detail; /* that it needs */
    enum link_type control;
};

/* Each ends with an entry that has no name. */
extern const struct query queries[];
extern const struct request_option request_options[];

bool request_comes_through(const struct query *query, enum door door);

/* Starts a request for the query of that name, in any case. */
bool request_start(struct request *request, const char *query, enum door door,
                   struct failure *failure);

struct option_name {
    char text[16];
};

/* The command line has - where the socket has _, though both take either. */
struct option_name request_option_name(const struct request_option *option, enum door door);

/* The option of that name if the query takes it, or else NULL and a failure. */
const struct request_option *request_find_option(const struct request *request, const char *name,
                                                 enum door door, struct failure *failure);

/* A switch takes "true" or "false". */
bool request_set(struct request *request, const struct request_option *option, const char *value,
                 struct failure *failure);

/* Trims `target` in place. */
bool request_add_target(struct request *request, char *target, struct failure *failure);

/* Checks that nothing the query needs is missing, and works out its windows. */
bool request_finish(struct request *request, uint64_t now_unix_ns, struct failure *failure);

static inline bool request_has_window(const struct request *request)
{
    return request->window.to_unix_ns != 0;
}

/* What a diff asks for its earlier side, or for its later one. */
struct request request_side(const struct request *request, bool is_baseline);

/* The later side's range was widened to whole windows, so a baseline that is simply the time before
 * it moves back, to share none of them. */
void request_end_baseline(const struct request *diff, struct request *baseline,
                          uint64_t covered_from_unix_ns);

const char *request_detail_name(enum detail detail);

bool request_matches(const struct request *request, const char *text, size_t length);

enum target_kind { TARGET_PID, TARGET_NAME, TARGET_FILE };
enum target_kind request_target_kind(const char *target);

/* Writes the reply of a view, as one line of JSON. */
int request_put_json(const struct request *request, struct profile *profile, struct sink *sink);
