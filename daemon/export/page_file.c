#include "export/page_file.h"

#include "export/page_data.h"
#include "text/heading.h"
#include "views/warnings.h"

#include <inttypes.h>
#include <stdio.h>

/* Of slow calls, and of threads. */
#define MOST_ROWS 50000
#define MOST_PROCESSES 32
#define TRENDS_OF_SLOW_CALLS 4
#define TRENDS_OF_SCOPES 12

static bool is_same_process(void *wanted, const struct process_info *info)
{
    const struct process_info *other = wanted;
    return info->instance == other->instance && info->pid == other->pid &&
           strcmp(info->name, other->name) == 0;
}

static bool is_in_profile(void *context, const struct process_info *info)
{
    const struct profile *profile = context;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (is_same_process(&profile->processes.at[i], info))
            return true;
    }
    return false;
}

static int put_parts(struct json *json, struct profile *profile, const struct request *export,
                     const char *parts)
{
    heading_put_window_json(json, profile);
    warnings_put_json(json, profile, SAMPLE_KIND_CPU);
    return page_put_json(
        profile,
        &(struct request){.limit = MOST_ROWS, .page = {parts, .idle = export->export.idle}}, json);
}

struct choice {
    struct blob *const *snapshots;
    size_t count;
    bool (*wants_process)(void *context, const struct process_info *info);
    void *context;
};

static int put_chosen(struct json *json, struct choice chosen, const struct request *export,
                      const char *parts)
{
    struct profile profile;
    int error = profile_start(&profile);
    profile.wants_process = chosen.wants_process;
    profile.context = chosen.context;
    for (size_t i = 0; i < chosen.count && !error; i++)
        error = profile_add(&profile, chosen.snapshots[i]);
    error = error ? error : profile_finish(&profile);
    error = error ? error : put_parts(json, &profile, export, parts);
    profile_free(&profile);
    return error;
}

/* The reply holds numbers and times alone, so it may stand in a page as it is. */
static void put_trend(struct json *json, const struct page_sources *sources,
                      const struct request *trend)
{
    struct blob *reply = sources->ask_trend ? sources->ask_trend(sources->context, trend) : NULL;
    if (reply)
        json_verbatim(json, "trend", (const char *)reply->bytes);
    blob_drop(reply);
}

static bool is_listed(const uint32_t *scopes, uint32_t count, uint32_t scope)
{
    while (count && scopes[count - 1] != scope)
        count--;
    return count;
}

/* Those of the slowest calls, and then those with the most time. Gives how many. */
static uint32_t choose_scopes(const struct profile *profile, const struct stats *sums,
                              uint32_t scopes[TRENDS_OF_SCOPES])
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < profile->slows.calls.count && count < TRENDS_OF_SLOW_CALLS; i++) {
        uint32_t scope = (uint32_t)profile->slows.calls.at[i].is.name;
        if (!is_listed(scopes, count, scope))
            scopes[count++] = scope;
    }
    for (uint32_t best = NAME_NONE; count < TRENDS_OF_SCOPES; best = NAME_NONE) {
        for (uint32_t i = NAME_FIRST_FREE; i < profile->names.list.count; i++) {
            if (sums[i].calls && (!best || sums[i].total_ns > sums[best].total_ns) &&
                !is_listed(scopes, count, i))
                best = i;
        }
        if (!best)
            break;
        scopes[count++] = best;
    }
    return count;
}

static int put_scope_trends(struct json *json, const struct profile *profile, struct request trend)
{
    uint32_t scopes[TRENDS_OF_SCOPES];
    struct stats *sums = paths_sum(&profile->merged, profile->names.list.count);
    if (!sums)
        return -ENOMEM;
    json_open(json, "scope_trends", '[');
    for (uint32_t i = 0, count = choose_scopes(profile, sums, scopes); i < count; i++) {
        const struct name_entry *scope = &profile->names.list.at[scopes[i]];
        trend.trend.name = scope->text;
        trend.trend.span = scope->kind == NAME_SPAN;
        json_open(json, NULL, '{');
        json_text(json, "name", scope->text, scope->length);
        json_bool(json, "span", trend.trend.span);
        put_trend(json, profile->sources, &trend);
        json_close(json, '}');
    }
    json_close(json, ']');
    paths_free_sums(sums, profile->names.list.count);
    return 0;
}

/* Those that died come first, then the running ones. */
static int put_processes(struct json *json, const struct profile *profile,
                         const struct request *export, struct request trend)
{
    static const uint64_t states[] = {PROCESS_DIED, PROCESS_STALE, PROCESS_LIVE, PROCESS_EXITED};
    const struct page_sources *sources = profile->sources;
    uint32_t count = profile->processes.count, shown = 0;
    int error = 0;
    json_open(json, "each", '[');
    for (size_t i = 0; i < COUNT_OF(states) * count && count > 1 && !error; i++) {
        struct process_info *info = &profile->processes.at[i % count];
        char pid[24];
        if (info->state != states[i / count] || !info->pid || shown++ >= MOST_PROCESSES)
            continue;
        snprintf(pid, sizeof pid, "%" PRIu64, info->pid);
        trend.targets[0] = pid;
        trend.target_count = 1;
        json_open(json, NULL, '{');
        error = put_chosen(
            json, (struct choice){sources->snapshots, sources->count, is_same_process, info},
            export, PAGE_ALL_PROFILES);
        put_trend(json, sources, &trend);
        json_close(json, '}');
    }
    json_close(json, ']');
    return error;
}

int page_file_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    const struct page_sources *sources = profile->sources;
    bool is_range = sources && request_has_window(request);
    int error = put_parts(json, profile, request,
                          is_range ? "stalls,repeats," PAGE_ALL_PROFILES
                                   : "stalls,repeats,threads," PAGE_ALL_PROFILES);
    if (error || !sources)
        return error;
    struct interval covered = profile_interval(profile);
    struct request trend = {.target_count = request->target_count,
                            .window = is_range ? request->window : covered};
    memcpy(trend.targets, request->targets, sizeof trend.targets);
    put_trend(json, sources, &trend);
    error = sources->ask_trend ? put_scope_trends(json, profile, trend) : 0;
    error = error ? error : put_processes(json, profile, request, trend);
    if (error || !is_range)
        return error;
    json_open(json, "latest", '{');
    error = put_chosen(
        json, (struct choice){sources->latest, sources->latest_count, is_in_profile, profile},
        request, "threads");
    json_close(json, '}');
    return error;
}
