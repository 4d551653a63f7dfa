/* The counters behind Prometheus's metrics, by service and scope. Callers: prometheus.c, and the
 * daemon's metrics_file.c.
 *
 * It remembers which scopes have series, so the choice is stable, and adds up what has
 * changed since it last looked, so no counter falls or leaps when processes are forgotten or come
 * late. It does that for each user of a service's name apart, so that one's troubles are no
 * other's. The first of those services is the one that is shown, and its counters take all. */
#pragma once

#include "profile/profile.h"

/* A service has series for this many names, and beyond the daemon's cap still for a few. Other
 * names count under `(other)`, and so do further services. */
#define METRICS_NAMES_A_SERVICE 250
#define METRICS_NAMES_IN_ALL 2000
#define METRICS_NAMES_AT_LEAST 10
#define METRICS_SERVICES 200
/* Past that a user still gets a few, up to twice as many in all. */
#define METRICS_SERVICES_AT_LEAST 10
#define METRICS_ANY_USER UINT64_MAX

#define METRIC_BOUNDS 22

enum metric_kind { METRIC_SCOPE, METRIC_IDLE, METRIC_SPAN, METRIC_FUNCTION, METRIC_KINDS };

/* A function has only the first, which counts its samples. Each bucket counts its own calls. */
enum counter {
    COUNTER_CALLS,
    COUNTER_UNTIMED,
    COUNTER_SELF_NS,
    COUNTER_TIMED_NS,
    COUNTER_BUCKETS,
    COUNTERS = COUNTER_BUCKETS + METRIC_BOUNDS + 1
};

struct counters {
    uint64_t of[COUNTERS];
};

struct metric {
    uint32_t service, kind;
    char *name; /* as a label's value */
    struct counters served;
    struct counters live, ended; /* what the processes had at the last look */
};

struct service {
    char name[8 * LABEL_BYTES]; /* as a label's value */
    uint64_t uid;               /* METRICS_ANY_USER until one comes */
    uint32_t shown;             /* the index of the first with this name */
    uint64_t seen_unix_ns;
    uint64_t live; /* processes at the last look */
    uint32_t names;
    bool is_inherited; /* the last look was an earlier daemon's */

    /* Of the present look. The first four are the sums of all that are shown with this one. */
    uint64_t states[PROCESS_STATES], missing, memory_bytes, resident_bytes, lost_samples,
        unsampled_threads, cost_ppm;
    uint64_t processes, running, late;
    bool is_unreadable;
};

/* All zero is empty. */
struct metric_state {
    ARRAY(struct service) services;
    ARRAY(struct metric) metrics;
    struct hash_index lookup;
};

extern const struct metric_bound {
    uint64_t ns;
    const char *text;
} metric_bounds[METRIC_BOUNDS];

int metrics_update(struct metric_state *metric_state, const struct profile *profile,
                   uint64_t now_unix_ns);

/* These two give NULL if memory is out, and move the others. */
struct service *metrics_add_service(struct metric_state *metric_state, const char *name,
                                    uint64_t uid);
struct metric *metrics_add(struct metric_state *metric_state, uint32_t service, uint32_t kind,
                           const char *name);

/* Gives `label`, which needs room for eight times the length, and one more. */
char *prometheus_spell_label(const char *text, size_t length, char *label);

/* In Prometheus's text format. */
void prometheus_put_metric_state(const struct metric_state *metric_state, struct sink *sink);

void metrics_free(struct metric_state *metric_state);
