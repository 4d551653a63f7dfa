#include "profile/profile.h"

int profile_start(struct profile *profile)
{
    *profile = (struct profile){0};
    return name_table_start(&profile->names) ? 0 : -ENOMEM;
}

void profile_free(struct profile *profile)
{
    paths_free(&profile->merged);
    paths_free(&profile->by_thread);
    samples_free(&profile->samples);
    stacks_free(&profile->stacks);
    source_lines_free(&profile->lines);
    name_table_free(&profile->names);
    slow_calls_free(&profile->slows);
    free(profile->spans.at);
    free(profile->events.at);
    free(profile->open.at);
    free(profile->threads.at);
    free(profile->processes.at);
}

bool profile_is_stale(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.at[i].state == PROCESS_STALE)
            return true;
    }
    return false;
}

void profile_shift(struct profile *profile, uint64_t ns)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        struct process_info *info = &profile->processes.at[i];
        /* Snapshots of version 1 leave the start where it was when the clock is set back. */
        info->started_unix_ns = min_u64(info->started_unix_ns, info->taken_unix_ns) + ns;
        info->taken_unix_ns += ns;
        info->window_unix_ns += info->window_unix_ns ? ns : 0;
    }
    for (uint32_t i = 0; i < profile->slows.calls.count; i++)
        profile->slows.calls.at[i].is.start_unix_ns += ns;
}

struct interval profile_interval(const struct profile *profile)
{
    struct interval interval = {profile->processes.count ? UINT64_MAX : 0, 0};
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct process_info *info = &profile->processes.at[i];
        uint64_t from_ns = info->window_unix_ns ? info->window_unix_ns : info->started_unix_ns;
        interval.from_unix_ns = min_u64(interval.from_unix_ns, from_ns);
        interval.to_unix_ns = max_u64(interval.to_unix_ns, max_u64(info->taken_unix_ns, from_ns));
    }
    return interval;
}

bool profile_is_window(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.at[i].window_unix_ns)
            return true;
    }
    return false;
}

uint64_t profile_total_ns(const struct profile *profile)
{
    const struct stats *all = &profile->merged.list.at[0].stats;
    return all->total_ns - all->idle_ns;
}

struct uncertainty profile_total_error(const struct profile *profile)
{
    struct uncertainty error = {0};
    const struct path *at = profile->merged.list.at;
    for (uint32_t root = at[0].first_child; root != NONE; root = at[root].next_sibling) {
        if (profile->names.list.at[at[root].scope].kind == NAME_SCOPE)
            uncertainty_add(&error, at[root].stats.total_error, 1);
    }
    return error;
}

bool profile_has_estimates(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->merged.list.count; i++) {
        if (uncertainty_exists(profile->merged.list.at[i].stats.total_error))
            return true;
    }
    return false;
}

bool profile_is_timed_only(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        if (!profile->processes.at[profile->threads.at[i].process].tick_ns)
            return true;
    }
    return false;
}

uint64_t profile_overhead_ns(const struct profile *profile)
{
    uint64_t ns = 0;
    for (uint32_t i = 0; i < profile->threads.count; i++)
        ns += profile->threads.at[i].is.overhead_ns;
    return ns;
}
