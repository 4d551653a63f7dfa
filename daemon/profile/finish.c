/* profile_finish: merges the threads, and works the estimates out. */
#include "profile/books.h"
#include "profile/estimates.h"
#include "profile/function_tree.h"
#include "profile/growth.h"
#include "profile/heap_books.h"
#include "profile/idle_waits.h"
#include "profile/namesakes.h"

static int merge_threads(struct profile *profile)
{
    struct path *from = profile->by_thread.list.at;
    if (paths_add_base(&profile->merged) == NONE)
        return -ENOMEM;
    for (uint32_t i = 0; i < profile->by_thread.list.count; i++) {
        if (!from[i].depth)
            continue;
        uint32_t scope = profile->names.list.at[from[i].scope].plain;
        from[i].stats.calls_at_least = profile->names.list.at[scope].partial == PARTIAL_TOO_HOT;
        from[i].stats.time_at_least = from[i].stats.calls_at_least && !profile->was_sampled;
        from[i].merged = paths_child(&profile->merged, from[from[i].parent].merged, scope);
        if (from[i].merged == NONE ||
            !stats_add(&profile->merged.list.at[from[i].merged].stats, &from[i].stats))
            return -ENOMEM;
    }
    return 0;
}

/* Oldest first, and a caller before what it called. */
static int compare_events(const void *first, const void *second)
{
    const struct item_event *a = first, *b = second;
    int order = compare_u64(b->net_age_ns, a->net_age_ns);
    if (!order)
        order = compare_u64(b->age_ns, a->age_ns);
    return order ? order : compare_u64(a->depth, b->depth);
}

/* What a process held at its end tells of it alone, and is no part of what the live ones hold. */
static void drop_levels_of_the_ended(struct profile *profile)
{
    bool has_live = false;
    for (uint32_t i = 0; i < profile->processes.count; i++)
        has_live |= profile->processes.at[i].state < PROCESS_EXITED;
    for (uint32_t i = 0; has_live && i < profile->samples.nodes.count; i++) {
        struct sample_node *node = &profile->samples.nodes.at[i];
        uint32_t process = profile->samples.nodes.at[node->thread].key.module;
        if (sample_kind_is_level(node->kind) && process < profile->processes.count &&
            profile->processes.at[process].state >= PROCESS_EXITED)
            node->samples = node->value = node->variance = node->shrinkage = 0;
    }
}

int profile_finish(struct profile *profile)
{
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        struct range events = profile->threads.at[i].events;
        if (events.count)
            qsort(&profile->events.at[events.first], events.count, sizeof *profile->events.at,
                  compare_events);
    }
    slow_calls_settle(&profile->slows);
    drop_levels_of_the_ended(profile);
    if (profile_is_window(profile) && !growth_settle(&profile->samples))
        return -ENOMEM;
    int error = estimates_assign(profile) && function_tree_rebuild(profile) ? merge_threads(profile)
                                                                            : -ENOMEM;
    error = error || estimates_assign_rest(profile) ? error : -ENOMEM;
    /* Apart, since the errors of fitting each thread's rougher estimates would not cancel. */
    estimates_finish(profile, &profile->by_thread);
    if (!error)
        estimates_finish(profile, &profile->merged);
    heap_books_settle(profile);
    return error || (idle_waits_set_apart(profile) && namesakes_qualify(profile) &&
                     books_balance(profile))
               ? error
               : -ENOMEM;
}
