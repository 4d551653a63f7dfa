/* Sums a process's nodes by name without allocating. Callers: the host's dumps. */
#pragma once

#include "core/format/items.h"
#include "core/format/limits.h"
#include "core/util/clock.h"

struct classic_sum {
    uint64_t calls, untimed;
    uint64_t weighted; /* the untimed calls by the weights */
    double shares;     /* of its paths' weights */
    uint64_t total_ns;
    int64_t self_ns;
    uint32_t nesting; /* how often the name is on the current path */
    uint32_t number;
    bool is_span;
};

struct classic_sums {
    struct classic_sum *sums; /* by name; zeroed by the caller */
    uint32_t name_count;
    uint64_t clock_ns, tick_ns;
    bool is_untimed; /* the current path is under `(untimed)` */
    uint32_t depth;
    uint32_t path[MAX_DEPTH + 1];
};

/* Two item_consumers whose context is the sums, for the same items in turn: estimated times need
 * all of a name's counts. */
int classic_add_counts(void *flat, const struct item *item);
int classic_add_times(void *flat, const struct item *item);

/* The untimed calls that no timed one stands for. */
uint64_t classic_unassigned(const struct classic_sum *sum);
