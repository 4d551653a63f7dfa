/* The tree of a process whose functions have all been timed. Samples add the callers that were open
 * before they were switched on, such as `main` and an event loop. And the time in which a function
 * was blocked outside every scope becomes its idle child, or it would seem to be the hottest. */
#include "profile/function_rebuild.h"

#define WAITING "(waiting)"
/* With timers, less than so many samples' time may be chance. */
#define LEAST_WAITING_PERIODS 4

struct name_facts {
    bool is_seen;    /* by probes */
    uint32_t caller; /* the unseen one that samples most often have it in; 0 for none */
    uint64_t samples;
};

/* Until the times are settled, an unseen caller's `least_ns` is how many samples pass through it.
 */
static void add_upwards(struct rebuild *rebuild, uint32_t path, uint64_t samples, uint64_t ns,
                        struct uncertainty error)
{
    for (struct path *at = rebuild_path(rebuild, path);; at = rebuild_path(rebuild, at->parent)) {
        at->least_ns += samples;
        if (!at->depth)
            return;
        at->stats.total_ns += ns;
        uncertainty_add(&at->stats.total_error, error, 1);
    }
}

static bool add_unseen(struct rebuild *rebuild, struct name_facts *names)
{
    const struct sample_node *nodes = rebuild->profile->samples.nodes.at;
    for (uint32_t i = 0; i < rebuild->sample_count; i++) {
        const struct sample_node *node = &nodes[rebuild->samples[i]];
        uint32_t chain[MAX_DEPTH], count = 0, path;
        bool is_own = true;
        if (node->parent == NONE)
            rebuild->places[rebuild->samples[i]] = rebuild_base_of(rebuild, node);
        for (const struct sample_node *at = node;
             node->samples && at->parent != NONE && count < MAX_DEPTH; at = &nodes[at->parent]) {
            if (rebuild_is_function(rebuild, at->name))
                chain[count++] = at->name;
            else
                is_own = false;
        }
        for (path = rebuild->places[node->thread]; count && !names[chain[count - 1]].is_seen;)
            path = rebuild_child(rebuild, path, chain[--count]);
        if (path == NONE)
            return false;
        uint64_t ns = is_own && !count ? node->value : 0;
        add_upwards(rebuild, path, node->samples, ns,
                    (struct uncertainty){(double)ns * (double)rebuild->period_ns});
        if (count && node->samples > names[chain[count - 1]].samples)
            names[chain[count - 1]] = (struct name_facts){true, path, node->samples};
    }
    return true;
}

/* The innermost caller that is in all of the thread's samples. */
static uint32_t lasting_caller(const struct rebuild *rebuild, uint32_t path)
{
    for (uint32_t child = rebuild_path(rebuild, path)->first_child; child != NONE;) {
        bool lasts =
            rebuild_path(rebuild, child)->least_ns == rebuild_path(rebuild, path)->least_ns;
        path = lasts ? child : path;
        child = lasts ? rebuild_path(rebuild, child)->first_child
                      : rebuild_path(rebuild, child)->next_sibling;
    }
    return path;
}

static bool is_under(const struct rebuild *rebuild, uint32_t path, uint32_t base)
{
    while (rebuild_path(rebuild, path)->depth)
        path = rebuild_path(rebuild, path)->parent;
    return path == base;
}

static uint64_t waiting_ns(const struct rebuild *rebuild, const struct path *old)
{
    uint64_t ns = excess_u64(old->stats.watched_ns, old->stats.own_pauses.sampled_ns);
    if (!(old->stats.flags & NODE_ESTIMATED))
        return old->stats.own_pauses.blocked_ns;
    for (uint32_t child = old->first_child; child != NONE;
         child = rebuild->old.list.at[child].next_sibling)
        ns = excess_u64(ns, rebuild->old.list.at[child].stats.watched_ns);
    return ns < LEAST_WAITING_PERIODS * rebuild->period_ns ? 0 : ns;
}

static bool split_waiting(struct rebuild *rebuild, uint32_t path, const struct path *old)
{
    uint64_t ns = waiting_ns(rebuild, old);
    if (!ns || rebuild_path(rebuild, path)->depth == MAX_DEPTH)
        return true;
    uint32_t name = name_table_intern(
        &rebuild->profile->names, &(struct name_entry){WAITING, strlen(WAITING), NAME_IDLE}, true);
    uint32_t child = name == NONE ? NONE : rebuild_child(rebuild, path, name);
    if (child == NONE)
        return false;
    rebuild_path(rebuild, path)->stats.own_pauses.blocked_ns -= old->stats.own_pauses.blocked_ns;
    return stats_add(&rebuild_path(rebuild, child)->stats,
                     &(struct stats){.total_ns = ns,
                                     .watched_ns = ns,
                                     .flags = old->stats.flags & NODE_ESTIMATED,
                                     .own_pauses.blocked_ns = old->stats.own_pauses.blocked_ns});
}

static bool copy_tree(struct rebuild *rebuild, uint32_t thread, const struct name_facts *names)
{
    uint32_t above[MAX_DEPTH + 1], base = rebuild->profile->threads.at[thread].base;
    uint32_t lasting = lasting_caller(rebuild, base), scope_depth = MAX_DEPTH;
    for (uint32_t at = rebuild->old_bases[thread]; (at = paths_next(&rebuild->old, at)) != NONE;) {
        const struct path *old = &rebuild->old.list.at[at];
        uint32_t caller = names[old->scope].caller;
        if (old->depth == 1) {
            bool is_apart =
                old->is_untimed || rebuild->profile->names.list.at[old->scope].kind == NAME_SPAN;
            above[0] = is_apart                                    ? base
                       : caller && is_under(rebuild, caller, base) ? caller
                                                                   : lasting;
            add_upwards(rebuild, above[0], 0, old->stats.total_ns, old->stats.total_error);
        }
        if (old->depth <= scope_depth)
            scope_depth = rebuild_is_function(rebuild, old->scope) ? MAX_DEPTH : old->depth;
        uint32_t path = above[old->depth] =
            rebuild_child(rebuild, above[old->depth - 1], old->scope);
        if (path == NONE || !stats_add(&rebuild_path(rebuild, path)->stats, &old->stats) ||
            (old->depth < scope_depth && !split_waiting(rebuild, path, old)))
            return false;
    }
    return true;
}

bool function_callers_from_samples(struct rebuild *rebuild)
{
    struct name_facts *names = calloc(rebuild->profile->names.list.count, sizeof *names);
    if (!names)
        return false;
    EACH_THREAD_OF (thread, rebuild) {
        for (uint32_t at = rebuild->old_bases[thread];
             (at = paths_next(&rebuild->old, at)) != NONE;)
            names[rebuild->old.list.at[at].scope].is_seen = true;
    }
    bool is_whole = add_unseen(rebuild, names);
    EACH_THREAD_OF (thread, rebuild)
        is_whole = is_whole && copy_tree(rebuild, thread, names);
    free(names);
    return is_whole;
}
