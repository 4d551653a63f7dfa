/* What the two ways of function_tree.h share. Callers: function_tree.c, function_times.c and
 * function_callers.c. */
#pragma once

#include "profile/profile.h"

/* Each thread's `base` is that of its new tree already. */
struct rebuild {
    struct profile *profile;
    struct paths old;
    uint32_t *old_bases; /* by thread */

    /* Of the process at hand. */
    struct range threads;
    const uint32_t *samples; /* indexes of its nodes of SAMPLE_KIND_FUNCTIONS, parents first */
    uint32_t sample_count;
    uint64_t period_ns; /* what one sample is worth */

    uint32_t *places; /* by sample node; for the two to use */
};

#define EACH_THREAD_OF(thread, rebuild)              \
    for (uint32_t thread = (rebuild)->threads.first; \
         (thread) < (rebuild)->threads.first + (rebuild)->threads.count; (thread)++)

static inline bool rebuild_is_function(const struct rebuild *rebuild, uint32_t name)
{
    return rebuild->profile->names.list.at[name].is_function;
}

/* In the new trees. NONE if `parent` is, or memory is out. At the greatest depth it is `parent`. */
static inline uint32_t rebuild_child(struct rebuild *rebuild, uint32_t parent, uint32_t name)
{
    struct paths *paths = &rebuild->profile->by_thread;
    return parent == NONE || paths->list.at[parent].depth == MAX_DEPTH
               ? parent
               : paths_child(paths, parent, name);
}

static inline struct path *rebuild_path(const struct rebuild *rebuild, uint32_t path)
{
    return &rebuild->profile->by_thread.list.at[path];
}

/* How well a thread fits the samples under that node: by its id, or less by its name, or least by
 * being the shared one. 0 if it does not. */
static inline uint32_t rebuild_fit(const struct profile *profile, const struct thread *thread,
                                   const struct sample_node *node)
{
    return thread->is.kind == THREAD_SHARED ? 1
           : thread->is.kind == THREAD_LIVE
               ? 3 * (thread->is.tid == node->detail)
               : 2 * (strcmp(thread->name, profile->names.list.at[node->name].text) == 0);
}

/* The base of the process's thread that fits best, or else of its first one. */
static inline uint32_t rebuild_base_of(const struct rebuild *rebuild,
                                       const struct sample_node *node)
{
    const struct profile *profile = rebuild->profile;
    uint32_t best = rebuild->threads.first, best_fit = 0;
    EACH_THREAD_OF (at, rebuild) {
        uint32_t fit = rebuild_fit(profile, &profile->threads.at[at], node);
        best = fit > best_fit ? at : best;
        best_fit = fit > best_fit ? fit : best_fit;
    }
    return profile->threads.at[best].base;
}

/* Gives how many names the node's path has, innermost first; none if the node has no time. */
static inline uint32_t rebuild_names_of(const struct rebuild *rebuild,
                                        const struct sample_node *node, uint32_t names[MAX_DEPTH])
{
    const struct sample_node *nodes = rebuild->profile->samples.nodes.at;
    uint32_t count = 0;
    for (const struct sample_node *at = node;
         node->value && at->parent != NONE && count < MAX_DEPTH; at = &nodes[at->parent]) {
        if (at->type == SAMPLE_NODE_SCOPE)
            names[count++] = at->name;
    }
    return count;
}

/* Both give false if memory is out. */
bool function_times_from_samples(struct rebuild *rebuild);
bool function_callers_from_samples(struct rebuild *rebuild);
