/* What has been asked: a query, with the values of its options. Callers: all that answers one. */
#pragma once

#include "text/columns.h"
#include "text/time_text.h"

#define REQUEST_MAX_TARGETS 256

struct format;
struct query;

/* What a sample can be counted by. */
enum dimension {
    DIMENSION_FUNCTION,
    DIMENSION_MODULE,
    DIMENSION_THREAD,
    DIMENSION_SCOPE,
    DIMENSION_LINE,
    DIMENSION_HOLDER,
    DIMENSIONS
};

/* Its strings belong to whoever parsed it. */
/* One of the loads of one open page. Both numbers are the page's own, and `viewer` is 0 for none.
 */
struct page_load {
    uint64_t viewer, serial;
};

struct request {
    const struct query *query;

    /* What to load: which processes, how much of each, and which part of their time. */
    const char *targets[REQUEST_MAX_TARGETS];
    uint32_t target_count;
    bool ended; /* no target means the processes that have ended too */
    enum detail detail;
    struct time_range range;
    struct interval window; /* `when`, worked out; all zero for none */
    struct page_load load;  /* for `page`, what this one is; for `export`, the one to take */

    /* What to show of it, and where. */
    const char *match, *tag, *output;
    const char *search; /* from the page's field */
    uint64_t limit;     /* UINT64_MAX for none */
    enum column sort;
    bool threads, samples;
    uint32_t sample_kind;

    /* What only one query takes. Read the member of no other. */
    union {
        struct {
            bool classic;
        } report;
        struct {
            bool stacks;
            uint64_t events; /* how many of its last calls each thread comes with */
        } now;
        struct {
            enum dimension by;
            const char *only[DIMENSIONS];
            bool stacks;
        } hits;
        struct {
            enum column metric;
            uint64_t fail_over_ppm; /* UINT64_MAX for none */
            uint64_t min_calls;
            struct time_range base_range;
            struct interval base_window;
        } diff;
        struct {
            const struct format *format;
            bool idle, scopes;    /* with neither `scopes` nor `samples`: scopes if there are any */
            uint64_t limit_bytes; /* of the stacks; 0 for none */
            bool is_scrape;       /* by one of the routes that stores know from Go */
        } export;
        struct {
            const char *parts, *name;
            bool idle;
            uint64_t tid, duration_ns; /* of a slow call that a link names */
        } page;
        struct {
            const char *name;
            bool span;
        } trend;
        struct {
            const char *pattern, *budget, *sample, *heap;
        } control;
        struct {
            const char *sample, *heap;
            char **command; /* ends with NULL */
            bool preload, quiet;
        } run;
        struct {
            const char *sample;
            uint64_t duration_ns; /* 0 for no end */
        } attach;
        struct {
            uint64_t interval_ns;
        } top;
    };
};

/* Trims `target` in place. */
bool request_add_target(struct request *request, char *target, struct failure *failure);

/* Before a name that would be taken for a pid or a file. */
#define TARGET_NAME_PREFIX "name:"

/* Without that prefix. */
const char *request_target_name(const char *target);

enum target_kind { TARGET_PID, TARGET_NAME, TARGET_FILE };
enum target_kind request_target_kind(const char *target);

/* Whether the target stands for that process. */
bool request_target_names(const char *target, uint64_t pid, const char *name);

static inline bool request_has_window(const struct request *request)
{
    return request->window.to_unix_ns != 0;
}

bool request_matches(const struct request *request, const char *text, size_t length);
