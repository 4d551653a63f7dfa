/* The tree of a process that has all functions on, of which some are partial. Scopes keep their own
 * times, and functions stand under them with the CPU time of their samples. Each function's calls
 * are divided among its paths by that time. */
#include "profile/function_rebuild.h"

#include <math.h>

/* All that probes have of one function in the process. */
struct pool {
    struct stats stats;
    uint64_t sampled_ns, given_ns; /* of its new paths: all, and those that have had their calls */
    uint32_t heaviest;             /* of those paths; 0 for none */
};

/* Leaves the functions out, and adds those to the pools. */
static bool copy_scopes(struct rebuild *rebuild, uint32_t thread, struct pool *pools)
{
    uint32_t above[MAX_DEPTH + 1] = {rebuild->profile->threads.at[thread].base};
    for (uint32_t at = rebuild->old_bases[thread]; (at = paths_next(&rebuild->old, at)) != NONE;) {
        const struct path *old = &rebuild->old.list.at[at];
        bool is_function = rebuild_is_function(rebuild, old->scope);
        uint32_t path = above[old->depth - 1];
        /* That root would often be left with nothing under it. */
        if (old->is_untimed && (is_function || old->depth == 1))
            path = above[0];
        else if (!is_function)
            path = rebuild_child(
                rebuild, old->is_untimed ? rebuild_child(rebuild, above[0], NAME_UNTIMED) : path,
                old->scope);
        if ((above[old->depth] = path) == NONE)
            return false;
        if (is_function && rebuild_path(rebuild, path)->depth)
            stats_add_pauses(&rebuild_path(rebuild, path)->stats.own_pauses, old->stats.own_pauses);
        if (old->scope != NAME_UNTIMED &&
            !stats_add(is_function ? &pools[old->scope].stats : &rebuild_path(rebuild, path)->stats,
                       &old->stats))
            return false;
    }
    return true;
}

/* Gives the time of all, or UINT64_MAX if memory is out. */
static uint64_t add_samples(struct rebuild *rebuild)
{
    const struct sample_node *nodes = rebuild->profile->samples.nodes.at;
    uint64_t all_ns = 0;
    for (uint32_t i = 0; i < rebuild->sample_count; i++) {
        const struct sample_node *node = &nodes[rebuild->samples[i]];
        uint32_t names[MAX_DEPTH], count = rebuild_names_of(rebuild, node, names);
        if (node->parent == NONE)
            rebuild->places[rebuild->samples[i]] = rebuild_base_of(rebuild, node);
        for (uint32_t path = rebuild->places[node->thread]; count--;) {
            /* That is from under an earlier, narrower pattern. */
            if (names[count] == NAME_UNTIMED)
                continue;
            if ((path = rebuild_child(rebuild, path, names[count])) == NONE)
                return UINT64_MAX;
            rebuild_path(rebuild, path)->stats.total_ns +=
                rebuild_is_function(rebuild, names[count]) ? node->value : 0;
        }
        all_ns += node->value;
    }
    return all_ns;
}

/* A function that no sample has hit goes under the caller that a probe has seen it in. */
static bool place_unsampled(struct rebuild *rebuild, uint32_t thread, struct pool *pools)
{
    uint32_t above[MAX_DEPTH + 1] = {rebuild->profile->threads.at[thread].base};
    for (uint32_t at = rebuild->old_bases[thread]; (at = paths_next(&rebuild->old, at)) != NONE;) {
        const struct path *old = &rebuild->old.list.at[at];
        struct pool *pool = &pools[old->scope];
        uint32_t caller = above[old->depth - 1];
        uint32_t same = paths_find(&rebuild->profile->by_thread, caller, old->scope);
        if (same != NONE || !rebuild_is_function(rebuild, old->scope)) {
            above[old->depth] = same == NONE ? caller : same;
            continue;
        }
        /* Nor has any probe seen a caller. */
        if (!pool->heaviest && (pool->stats.calls || pool->stats.open) &&
            old->depth == 1U + old->is_untimed)
            caller = rebuild_child(rebuild, above[0], NAME_UNTIMED);
        if (!pool->heaviest && (pool->stats.calls || pool->stats.open) &&
            (pool->heaviest = rebuild_child(rebuild, caller, old->scope)) == NONE)
            return false;
        above[old->depth] = pool->heaviest ? pool->heaviest : caller;
    }
    return true;
}

/* The probes of a PARTIAL_ESTIMATED function came only for moments, and made its calls seem several
 * times as long. So the durations keep their shape, and get the mean that the samples give. */
static void fit_durations(struct pool *pool, enum partial partial)
{
    struct stats *stats = &pool->stats;
    if (!pool->sampled_ns || !stats->timed_ns || partial != PARTIAL_ESTIMATED)
        return;
    double scale = (double)pool->sampled_ns / (double)max_u64(stats->calls, 1) /
                   ((double)stats->timed_ns / (double)max_u64(stats_assigned_calls(stats), 1));
    size_t count = 0;
    for (size_t i = 0; i < stats->bucket_count; i++) {
        struct bucket bucket = stats->buckets[i];
        bucket.index =
            histogram_index(round_u64(scale * (double)histogram_middle_ns(bucket.index)));
        if (count && stats->buckets[count - 1].index == bucket.index)
            stats->buckets[count - 1].count += bucket.count;
        else
            stats->buckets[count++] = bucket;
    }
    stats->bucket_count = count;
    stats->min_ns = round_u64(scale * (double)stats->min_ns);
    stats->max_ns = round_u64(scale * (double)stats->max_ns);
}

/* As a running sum, so that the parts add up. */
static uint64_t part_of(uint64_t whole, double from, double to)
{
    return (to < 1 ? round_u64((double)whole * to) : whole) - round_u64((double)whole * from);
}

static bool give_calls(struct rebuild *rebuild, uint32_t index, struct pool *pool, uint64_t all_ns)
{
    struct path *path = rebuild_path(rebuild, index);
    const struct stats *whole = &pool->stats;
    uint64_t ns = path->stats.total_ns;
    double from = (double)pool->given_ns / (double)max_u64(pool->sampled_ns, 1);
    double to = pool->sampled_ns ? (double)(pool->given_ns += ns) / (double)pool->sampled_ns : 1;
    struct bucket buckets[HISTOGRAM_BUCKETS];
    struct stats part = {.untimed = part_of(whole->untimed, from, to),
                         .open = pool->heaviest == index ? whole->open : 0,
                         .timed_ns = part_of(whole->timed_ns, from, to),
                         .min_ns = whole->min_ns,
                         .max_ns = whole->max_ns,
                         .flags = whole->flags & (NODE_POOLED | NODE_PARTIAL_HISTOGRAM),
                         .calls_error = whole->calls_error * (to - from),
                         .buckets = buckets};
    part.calls = part.untimed + part_of(stats_timed_calls(whole), from, to);
    if (ns && rebuild->profile->names.list.at[path->scope].partial == PARTIAL_ESTIMATED)
        part.timed_ns = ns;
    if (!stats_assigned_calls(whole) && ns)
        part.min_ns = part.max_ns = pool->sampled_ns / max_u64(whole->calls, 1);
    else if (!stats_assigned_calls(whole))
        part.unassigned = part.calls;
    for (const struct bucket *at = whole->buckets; at < whole->buckets + whole->bucket_count;
         at++) {
        buckets[part.bucket_count] = (struct bucket){at->index, part_of(at->count, from, to)};
        part.bucket_count += buckets[part.bucket_count].count != 0;
    }
    /* Without a sample, it may still have taken what the probes say, or one sample's time. */
    double likely_ns = (double)(ns ? ns : min_u64(whole->timed_ns, rebuild->period_ns));
    part.total_error.variance = likely_ns * (double)rebuild->period_ns *
                                fmax(1 - likely_ns / (double)max_u64(all_ns, 1), 0.01);
    return stats_add(&path->stats, &part);
}

bool function_times_from_samples(struct rebuild *rebuild)
{
    struct profile *profile = rebuild->profile;
    struct pool *pools = calloc(profile->names.list.count, sizeof *pools);
    uint32_t first = profile->by_thread.list.count;
    bool is_whole = pools;
    profile->has_sampled_functions = true;
    EACH_THREAD_OF (thread, rebuild)
        is_whole = is_whole && copy_scopes(rebuild, thread, pools);
    uint64_t all_ns = is_whole ? add_samples(rebuild) : UINT64_MAX;
    is_whole = all_ns != UINT64_MAX;
    for (uint32_t i = first; is_whole && i < profile->by_thread.list.count; i++) {
        const struct path *path = rebuild_path(rebuild, i);
        struct pool *pool = &pools[path->scope];
        pool->sampled_ns += path->stats.total_ns;
        if (!pool->heaviest ||
            path->stats.total_ns > rebuild_path(rebuild, pool->heaviest)->stats.total_ns)
            pool->heaviest = i;
    }
    for (uint32_t i = 0; is_whole && i < profile->names.list.count; i++)
        fit_durations(&pools[i], profile->names.list.at[i].partial);
    EACH_THREAD_OF (thread, rebuild)
        is_whole = is_whole && place_unsampled(rebuild, thread, pools);
    for (uint32_t i = first; is_whole && i < profile->by_thread.list.count; i++) {
        uint32_t name = rebuild_path(rebuild, i)->scope;
        is_whole =
            !rebuild_is_function(rebuild, name) || give_calls(rebuild, i, &pools[name], all_ns);
    }
    for (uint32_t i = 0; pools && i < profile->names.list.count; i++)
        stats_free(&pools[i].stats);
    free(pools);
    return is_whole;
}
