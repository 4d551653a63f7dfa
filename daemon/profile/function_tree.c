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

static bool has_rested(const struct rebuild *rebuild)
{
    EACH_THREAD_OF (thread, rebuild) {
        for (uint32_t at = rebuild->old_bases[thread];
             (at = paths_next(&rebuild->old, at)) != NONE;) {
            const struct path *old = &rebuild->old.list.at[at];
            if (old->stats.untimed && rebuild->profile->names.list.at[old->scope].is_partial)
                return true;
        }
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
    return !count                ? copy_trees(rebuild)
           : has_rested(rebuild) ? function_times_from_samples(rebuild)
                                 : function_callers_from_samples(rebuild);
}

bool function_tree_rebuild(struct profile *profile)
{
    struct samples *samples = &profile->samples;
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
