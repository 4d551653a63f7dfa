#include "profile/function_tree.h"

#include "profile/function_rebuild.h"

static bool copy_trees(struct rebuild *rebuild)
{
    uint32_t above[MAX_DEPTH + 1];
    EACH_THREAD_OF (thread, rebuild) {
        above[0] = rebuild->profile->threads.at[thread].base;
        for (uint32_t at = rebuild->old_bases[thread];
             (at = paths_next(&rebuild->old, at)) != NONE;) {
            const struct path *old = &rebuild->old.list.at[at];
            uint32_t path = above[old->depth] =
                rebuild_child(rebuild, above[old->depth - 1], old->scope);
            if (path == NONE || !stats_add(&rebuild_path(rebuild, path)->stats, &old->stats))
                return false;
        }
    }
    return true;
}

/* For the functions after the `(untimed)` of each sample's path. Probes have timed those before. */
static bool add_time_while_off(struct rebuild *rebuild)
{
    const struct sample_node *nodes = rebuild->profile->samples.nodes.at;
    for (uint32_t i = 0; i < rebuild->sample_count; i++) {
        const struct sample_node *node = &nodes[rebuild->samples[i]];
        uint32_t names[MAX_DEPTH], count = rebuild_names_of(rebuild, node, names);
        bool is_off = false;
        if (node->parent == NONE)
            rebuild->places[rebuild->samples[i]] = rebuild_base_of(rebuild, node);
        for (uint32_t path = rebuild->places[node->thread]; count--;) {
            if (names[count] == NAME_UNTIMED) {
                is_off = true;
                continue;
            }
            if ((path = rebuild_child(rebuild, path, names[count])) == NONE)
                return false;
            if (!is_off)
                continue;
            struct stats *stats = &rebuild_path(rebuild, path)->stats;
            stats->total_ns += node->value;
            stats->total_error.variance += (double)node->value * (double)rebuild->period_ns;
        }
    }
    return true;
}

static bool is_too_hot(const struct profile *profile, uint32_t name)
{
    return profile->names.list.at[name].partial == PARTIAL_TOO_HOT;
}

static bool has_missed_calls(const struct rebuild *rebuild)
{
    const struct profile *profile = rebuild->profile;
    EACH_THREAD_OF (thread, rebuild) {
        for (uint32_t at = rebuild->old_bases[thread];
             (at = paths_next(&rebuild->old, at)) != NONE;) {
            const struct path *old = &rebuild->old.list.at[at];
            if (is_too_hot(profile, old->scope) ||
                (old->stats.untimed && profile->names.list.at[old->scope].partial))
                return true;
        }
    }
    for (uint32_t i = 0; i < rebuild->sample_count; i++) {
        if (is_too_hot(profile, profile->samples.nodes.at[rebuild->samples[i]].name))
            return true;
    }
    return false;
}

static bool has_narrow_patterns(const struct rebuild *rebuild, const struct process_info *info)
{
    for (uint32_t i = 0; !info->has_all_functions && i < rebuild->sample_count; i++) {
        if (rebuild->profile->samples.nodes.at[rebuild->samples[i]].name == NAME_UNTIMED)
            return true;
    }
    return false;
}

static uint32_t process_of(const struct samples *samples, uint32_t node)
{
    return samples->nodes.at[samples->nodes.at[node].thread].key.module;
}

static int compare_nodes(const void *first, const void *second, void *samples)
{
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    int order = compare_u64(process_of(samples, a), process_of(samples, b));
    return order ? order : compare_u64(a, b);
}

/* `samples` is at those of the process, or of a later one, and `left` says how many there are. */
static bool rebuild_process(struct rebuild *rebuild, uint32_t process, uint32_t left)
{
    struct profile *profile = rebuild->profile;
    const struct process_info *info = &profile->processes.at[process];
    uint64_t count = 0;
    for (rebuild->sample_count = 0;
         rebuild->sample_count < left &&
         process_of(&profile->samples, rebuild->samples[rebuild->sample_count]) == process;)
        count += profile->samples.nodes.at[rebuild->samples[rebuild->sample_count++]].samples;
    rebuild->period_ns = info->samples ? info->sampled_ns / info->samples : NS_PER_S / 99;
    EACH_THREAD_OF (thread, rebuild) {
        rebuild->old_bases[thread] = profile->threads.at[thread].base;
        if ((profile->threads.at[thread].base = paths_add_base(&profile->by_thread)) == NONE)
            return false;
    }
    if (!count)
        return copy_trees(rebuild);
    if (has_narrow_patterns(rebuild, info))
        return copy_trees(rebuild) && add_time_while_off(rebuild);
    return has_missed_calls(rebuild) ? function_times_from_samples(rebuild)
                                     : function_callers_from_samples(rebuild);
}

/* A thread that has called only functions that were off has met no probe, and so has no tree. Its
 * samples need the process's shared one. */
static bool provide_thread(struct profile *profile, const struct sample_node *node)
{
    uint32_t process = node->key.module, at = 0;
    for (; at < profile->threads.count && profile->threads.at[at].process <= process; at++) {
        if (profile->threads.at[at].process == process &&
            rebuild_fit(profile, &profile->threads.at[at], node))
            return true;
    }
    struct thread shared = {process, paths_add_base(&profile->by_thread), {.kind = THREAD_SHARED}};
    if (shared.base == NONE || !array_add(&profile->threads))
        return false;
    memmove(&profile->threads.at[at + 1], &profile->threads.at[at],
            (profile->threads.count - 1 - at) * sizeof shared);
    profile->threads.at[at] = shared;
    return true;
}

static bool provide_threads(struct profile *profile)
{
    const struct sample_node *nodes = profile->samples.nodes.at;
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        if (nodes[i].kind == SAMPLE_KIND_FUNCTIONS && nodes[i].samples &&
            is_too_hot(profile, nodes[i].name) &&
            process_of(&profile->samples, i) < profile->processes.count &&
            !provide_thread(profile, &nodes[nodes[i].thread]))
            return false;
    }
    return true;
}

bool function_tree_rebuild(struct profile *profile)
{
    struct samples *samples = &profile->samples;
    if (!provide_threads(profile))
        return false;
    if (!samples_sum(samples, SAMPLE_KIND_FUNCTIONS).samples || !profile->threads.count)
        return true;
    uint32_t *order = malloc(samples->nodes.count * sizeof *order), count = 0, taken = 0;
    struct rebuild rebuild = {profile, profile->by_thread,
                              malloc(profile->threads.count * sizeof(uint32_t)),
                              .places = malloc(samples->nodes.count * sizeof(uint32_t))};
    bool is_whole = order && rebuild.old_bases && rebuild.places;
    profile->by_thread = (struct paths){0};
    for (uint32_t i = 0; is_whole && i < samples->nodes.count; i++) {
        if (samples->nodes.at[i].kind == SAMPLE_KIND_FUNCTIONS)
            order[count++] = i;
    }
    if (is_whole)
        qsort_r(order, count, sizeof *order, compare_nodes, samples);
    for (uint32_t first = 0, end = 0; is_whole && first < profile->threads.count; first = end) {
        uint32_t process = profile->threads.at[first].process;
        while (end < profile->threads.count && profile->threads.at[end].process == process)
            end++;
        while (taken < count && process_of(samples, order[taken]) < process)
            taken++;
        rebuild.threads = (struct range){first, end - first};
        rebuild.samples = order + taken;
        is_whole = rebuild_process(&rebuild, process, count - taken);
    }
    paths_free(&rebuild.old);
    free(rebuild.old_bases);
    free(rebuild.places);
    free(order);
    return is_whole;
}
