/* A profile's call trees, in one array with parents first. Callers: views and exports. */
#pragma once

#include "profile/name_table.h"
#include "profile/stats.h"

/* Each tree hangs from a base: a path of depth 0 that stands for no call. */
struct path {
    uint32_t parent, first_child, next_sibling;
    uint32_t scope, depth;
    uint32_t merged;       /* in a thread's tree, the same path in the merged one */
    bool is_untimed;       /* it is, or lies under, the root `(untimed)` */
    bool is_hidden;        /* in a flame tree: it is empty, or has been folded into its parent */
    uint64_t least_ns;     /* while settling: the part of the total that is no estimate */
    int64_t fitted_ns;     /* what settling has added to the self time, to make estimates fit */
    uint64_t timed_inside; /* calls: its own, and those at any depth below it */
    struct stats stats;
};

/* All zero is empty. */
struct paths {
    ARRAY(struct path) list;
    struct hash_index lookup;
};

/* These two give NONE if memory is out. */
uint32_t paths_add_base(struct paths *paths);
uint32_t paths_child(struct paths *paths, uint32_t parent, uint32_t scope);

uint32_t paths_find(const struct paths *paths, uint32_t parent, uint32_t scope);

/* The path after `path` in its tree, depth first; NONE after the last. Start at the base. */
uint32_t paths_next(const struct paths *paths, uint32_t path);

/* The totals and idle times of all the trees together, once they are settled. */
struct stats paths_all(const struct paths *paths);

typedef int (*paths_comparer)(const struct path *a, const struct path *b, const void *context);

/* Orders the children of every path. False if memory is out. */
bool paths_sort(struct paths *paths, paths_comparer compare, const void *context);

/* Sums by scope: one element for each, or NULL if memory is out. A scope that is inside itself
 * adds only its outermost call to the total. */
struct stats *paths_sum(const struct paths *paths, uint32_t scope_count);
void paths_free_sums(struct stats *sums, uint32_t scope_count);

void paths_free(struct paths *paths);

/* A base's total becomes that of its roots. Spans overlap, so they are in no other total and have
 * no self time. */
void self_time_settle(struct paths *paths, const struct name_table *scopes);
