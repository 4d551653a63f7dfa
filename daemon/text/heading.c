#include "text/heading.h"

#include "profile/books.h"
#include "text/gaps.h"
#include "text/time_text.h"
#include "text/units.h"

#include <inttypes.h>
#include <stdio.h>

const char *heading_state(const struct process_info *info)
{
    static const char *const states[PROCESS_STATES] = {"live", "stale", "exited", "died"};
    return states[info->state];
}

static void put_one(const struct screen *screen, const struct process_info *info)
{
    if (info->window_unix_ns && info->state >= PROCESS_EXITED && !info->missing_processes)
        screen_say(screen, TONE_BOLD, "%s, pid %" PRIu64 ", %s at %s", info->name, info->pid,
                   heading_state(info), time_show_moment(info->taken_unix_ns, false).text);
    else if (info->window_unix_ns)
        screen_say(screen, TONE_BOLD, "%s, pid %" PRIu64, info->name, info->pid);
    else if (info->is_attached && !info->sampler)
        screen_say(screen, TONE_BOLD, "%s, pid %" PRIu64 ", at %s", info->name, info->pid,
                   time_show_moment(info->taken_unix_ns, false).text);
    else
        screen_say(screen, TONE_BOLD, "%s, pid %" PRIu64 ", %s %s, %s at %s", info->name, info->pid,
                   info->is_attached ? "sampled for" : "up",
                   units_time(excess_u64(info->taken_unix_ns, info->started_unix_ns)).text,
                   heading_state(info), time_show_moment(info->taken_unix_ns, false).text);
}

void heading_sum_resident(const struct profile *profile, uint64_t *before, uint64_t *after)
{
    *before = *after = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct process_info *info = &profile->processes.at[i];
        *before += info->resident_before_bytes;
        *after += info->state < PROCESS_EXITED || profile->processes.count == 1
                      ? info->resident_bytes
                      : 0;
    }
}

void heading_put_window_json(struct json *json, const struct profile *profile)
{
    struct interval interval = profile_interval(profile);
    if (!profile_is_window(profile))
        return;
    json_time(json, "from", interval.from_unix_ns);
    json_time(json, "to", interval.to_unix_ns);
    json_number(json, "window_ns", interval.to_unix_ns - interval.from_unix_ns);
    uint64_t before, after;
    heading_sum_resident(profile, &before, &after);
    json_number_or_null(json, "resident_before_bytes", before, before);
    json_number_or_null(json, "resident_bytes", after, after);
}

void heading_put_gaps_json(struct json *json, const struct profile *profile)
{
    json_bool(json, "stale", profile_is_stale(profile));
    json_number(json, "missing_processes", BOOKS_SUM(profile, missing_processes));
}

void heading_title(const struct profile *profile, char title[2 * LABEL_BYTES])
{
    const struct process_info *all = profile->processes.at;
    bool has_one_name = true;
    for (uint32_t i = 0; i < profile->processes.count; i++)
        has_one_name &= strcmp(all[i].name, all[0].name) == 0;
    snprintf(title, 2 * LABEL_BYTES, "%s%s", profile->processes.count ? all[0].name : "nothing",
             has_one_name ? "" : " and others");
}

static void put_many(const struct screen *screen, const struct profile *profile)
{
    const struct process_info *all = profile->processes.at;
    uint64_t count = 0, ended = 0;
    char title[2 * LABEL_BYTES];
    heading_title(profile, title);
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        count += all[i].processes;
        ended += all[i].state >= PROCESS_EXITED ? all[i].processes : 0;
    }
    screen_say(screen, TONE_BOLD, "%s, %s process%s%s%s%s", title, units_count(count).text,
               count == 1 ? "" : "es merged", ended ? ", of which " : "",
               ended ? units_count(ended).text : "", ended ? " ended" : "");
}

void heading_put(const struct screen *screen, const struct profile *profile)
{
    if (!profile->processes.count)
        screen_say(screen, TONE_PLAIN,
                   "No process is attached. Start a program that links libringprof; if one is "
                   "running, `ringprof doctor PID` says why it is missing. One that has ended "
                   "must be named.");
    else if (profile->processes.count == 1 && profile->processes.at[0].processes <= 1 &&
             (profile->processes.at[0].pid || profile->processes.at[0].memory_cap_bytes))
        put_one(screen, &profile->processes.at[0]);
    else
        put_many(screen, profile);
    struct interval interval = profile_interval(profile);
    if (profile_is_window(profile))
        screen_say(screen, TONE_PLAIN, "From %s (%s)", time_show_interval(interval).text,
                   units_time(interval.to_unix_ns - interval.from_unix_ns).text);
    uint64_t before, after;
    heading_sum_resident(profile, &before, &after);
    if (profile_is_window(profile) && before && after)
        screen_say(screen, TONE_PLAIN, "Resident memory went from %s to %s",
                   units_bytes(before).text, units_bytes(after).text);
    gaps_put_text(screen, profile, GAPS_OF_CALLS);
}

void heading_of_thread(const struct profile *profile, const struct thread *thread,
                       char heading[HEADING_BYTES])
{
    const struct process_info *info = &profile->processes.at[thread->process];
    char pid[48] = "";
    if (profile->processes.count > 1 && info->pid)
        snprintf(pid, sizeof pid, ", pid %" PRIu64 "%s", info->pid,
                 info->state == PROCESS_DIED ? " died" : "");
    if (heading_thread_has_tid(thread))
        snprintf(heading, HEADING_BYTES, "%s (%stid %" PRIu64 "%s)", thread->name,
                 thread->is.kind == THREAD_FIBER ? "on " : "", thread->is.tid, pid);
    else if (thread->is.kind == THREAD_ENDED)
        snprintf(heading, HEADING_BYTES, "%s (%s ended%s)", thread->name,
                 units_count(thread->is.threads).text, pid);
    else
        snprintf(heading, HEADING_BYTES, "(any thread%s)", pid);
}

bool heading_thread_is_current(const struct profile *profile, const struct thread *thread)
{
    if (!heading_thread_has_tid(thread))
        return false;
    if (profile->processes.at[thread->process].state != PROCESS_EXITED)
        return true;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.at[i].state != PROCESS_EXITED)
            return false;
    }
    return true;
}

void heading_open_thread_json(struct json *json, const struct profile *profile,
                              const struct thread *thread)
{
    const struct process_info *info = &profile->processes.at[thread->process];
    json_open(json, NULL, '{');
    json_number(json, "pid", info->pid);
    json_number(json, "tid", thread->is.tid);
    json_string(json, "name", thread->name);
    json_string(json, "state", heading_state(info));
    json_bool(json, "fiber", thread->is.kind == THREAD_FIBER);
}

void heading_put_above_threads(const struct screen *screen, const struct profile *profile,
                               const struct grid *grid, const char *if_empty)
{
    heading_put(screen, profile);
    if (grid->cells.count)
        sink_puts(screen->sink, "\n");
    else if (profile->processes.count)
        screen_say(screen, TONE_PLAIN, "%s", if_empty);
}
