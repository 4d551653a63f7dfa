/* The tables of `top`: what happened between two snapshots, with a trend for each row. */
#pragma once

#include "text/columns.h"

enum live_view { LIVE_FLAT, LIVE_TREE, LIVE_THREADS, LIVE_NOW, LIVE_SLOW, LIVE_VIEWS };

#define TREND_POINTS 8

struct live_trend {
    uint64_t key;
    float busy[TREND_POINTS]; /* the oldest first */
};

struct trends {
    ARRAY(struct live_trend) list;
    struct lookup lookup;
};

/* All zero has seen nothing. */
struct live {
    struct blob *earlier, *latest;
    struct trends trends;
    uint32_t updates, thread_updates; /* the second only while threads have been shown */

    /* Of the latest snapshot. */
    char title[2 * LABEL_BYTES];
    uint64_t states[PROCESS_STATES], pid;
    uint64_t taken_unix_ns, answer_cpu_ns;

    /* Of the interval, or without an earlier snapshot since the start. */
    uint64_t length_ns, busy_ns;
};

/* Takes the snapshot over, which has every process of the target, ended ones too. */
int live_update(struct live *live, struct blob *snapshot, enum live_view view);

struct live_choice {
    enum live_view view;
    enum figure sort;
    const char *match;
    bool has_unicode;
};

int live_put(const struct live *live, struct live_choice choice, const struct screen *screen);

/* Leaves it as new. */
void live_clear(struct live *live);
