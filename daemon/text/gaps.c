#include "text/gaps.h"

#include "profile/books.h"
#include "text/units.h"

#include <stdarg.h>
#include <stdio.h>

/* From this part of the CPU time on, the remainder may change which row is first. */
#define NOTABLE_PART 10

void gaps_warn(struct gaps_listener listener, const char *code, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (listener.json)
        json_notice(listener.json, NULL, code, text);
    else if (listener.screen)
        screen_say(listener.screen, TONE_WARNING, "%s", text);
    else
        *listener.has_heard = true;
}

static void warn_of_calls(struct gaps_listener listener, const struct profile *profile)
{
    uint64_t missing = BOOKS_SUM(profile, missing_processes);
    if (BOOKS_SUM(profile, damaged_windows))
        gaps_warn(
            listener, "damaged_history",
            "Part of the history is damaged, so this may cover more time than was asked for, or "
            "lack some slow calls. The daemon's log names the file.");
    if (BOOKS_SUM(profile, daemon_outages))
        gaps_warn(listener, "daemon_outage",
                  "The daemon was killed in this time. Processes that ended before the next one "
                  "heard of them count as missing, if they could leave a note for it.");
    if (missing)
        gaps_warn(listener, "missing_processes", GAPS_MISSING, units_count(missing).text,
                  missing == 1 ? "" : "es");
    if (profile_is_stale(profile))
        gaps_warn(listener, "stale",
                  "Stale: a process gave no consistent answer within a second, so calls may be "
                  "missing.");
}

static bool has_sampler(const struct profile *profile, enum sampler_kind kind)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.at[i].sampler == kind)
            return true;
    }
    return false;
}

static void warn_of_samples(struct gaps_listener listener, const struct profile *profile)
{
    uint64_t rest_ns = books_remainder(profile, SAMPLE_KIND_CPU),
             cpu_ns = BOOKS_SUM(profile, cpu_ns), lost = BOOKS_SUM(profile, samples_lost),
             throttles = BOOKS_SUM(profile, throttles),
             threads = BOOKS_SUM(profile, most_unsampled_threads),
             children = BOOKS_SUM(profile, unsampled_children);
    if (rest_ns > cpu_ns / NOTABLE_PART)
        gaps_warn(listener, "not_sampled",
                  "%s of the %s of CPU time that the kernel counted was not sampled.%s",
                  units_share(min_u64(rest_ns, cpu_ns), cpu_ns).text, units_time(cpu_ns).text,
                  has_sampler(profile, SAMPLER_PERF_USER)
                      ? " That includes all time in the kernel, which only root may sample here."
                  : lost || throttles || threads || has_sampler(profile, SAMPLER_REFUSED)
                      ? ""
                      : " The usual causes are new threads and processes, until they are found, "
                        "and threads that switch very often.");
    if (lost)
        gaps_warn(listener, "samples_lost", GAPS_SAMPLES_LOST, units_count(lost).text);
    if (throttles)
        gaps_warn(listener, "throttled",
                  "The kernel held back samples %s time%s. Choose a rate well under "
                  "kernel.perf_event_max_sample_rate.",
                  units_count(throttles).text, units_plural(throttles));
    if (threads && (rest_ns || books_remainder(profile, SAMPLE_KIND_WAIT) ||
                    BOOKS_SUM(profile, unsampled_threads)))
        gaps_warn(listener, "unsampled_threads", "Up to %s thread%s could not be sampled.",
                  units_count(threads).text, units_plural(threads));
    if (children)
        gaps_warn(listener, "unsampled_children",
                  "%s child process%s ended before sampling could begin, or could not be sampled.",
                  units_count(children).text, children == 1 ? "" : "es");
}

bool gaps_exist(const struct profile *profile)
{
    bool exist = false;
    warn_of_calls((struct gaps_listener){.has_heard = &exist}, profile);
    warn_of_samples((struct gaps_listener){.has_heard = &exist}, profile);
    return exist;
}

void gaps_put_json(struct json *json, const struct profile *profile)
{
    warn_of_calls((struct gaps_listener){json}, profile);
    warn_of_samples((struct gaps_listener){json}, profile);
}

void gaps_put_text(const struct screen *screen, const struct profile *profile, enum gaps_of which)
{
    (which == GAPS_OF_CALLS ? warn_of_calls : warn_of_samples)((struct gaps_listener){NULL, screen},
                                                               profile);
}
