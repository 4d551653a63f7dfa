/* The tables of `top`: what happened between two snapshots, with a trend for each row. Callers:
 * top.c. */
#pragma once

#include "request/request.h"

enum model_view {
    VIEW_FLAT,
    VIEW_TREE,
    VIEW_THREADS,
    VIEW_NOW,
    VIEW_SLOW,
    VIEW_SAMPLES,
    VIEW_WAITS,
    VIEW_VIEWS
};

#define TREND_POINTS 8

struct model_trend {
    uint64_t key;
    float busy[TREND_POINTS]; /* the oldest first */
};

struct trends {
    ARRAY(struct model_trend) list;
    struct hash_index lookup;
};

/* All zero has seen nothing. */
struct model {
    struct blob *earlier, *latest;
    struct trends trends;
    uint32_t updates, thread_updates; /* the second only while threads have been shown */

    /* Of the latest snapshot. */
    char title[2 * LABEL_BYTES];
    uint64_t states[PROCESS_STATES], pid;
    uint64_t taken_unix_ns, answer_cpu_ns;

    /* Of the interval, or without an earlier snapshot since the start. */
    uint64_t length_ns, busy_ns, cpu_ns;
    bool has_only_samples;
};

/* Takes the snapshot over, which has every process of the target, ended ones too. */
int model_update(struct model *model, struct blob *snapshot, enum model_view view);

struct model_choice {
    enum model_view view;
    enum column sort;
    enum dimension by; /* of samples */
    const char *match;
    bool has_unicode;
};

int model_put(const struct model *model, struct model_choice choice, const struct screen *screen);

/* Leaves it as new. */
void model_clear(struct model *model);
