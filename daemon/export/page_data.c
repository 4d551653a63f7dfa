#include "export/page_data.h"

#include "export/page_tables.h"
#include "request/baseline.h"
#include "views/heap_notes.h"
#include "views/name_notes.h"
#include "views/slow_analysis.h"

#include <stdio.h>

#define ROWS_BY_DEFAULT 2000
#define CALLS_BY_DEFAULT 200
#define EVENTS_OF_A_THREAD 20

static bool is_among(const char *parts, const char *part)
{
    size_t length = strlen(part);
    for (const char *at = parts; *at; at += strspn(at, ",")) {
        if (strcspn(at, ",") == length && strncmp(at, part, length) == 0)
            return true;
        at += strcspn(at, ",");
    }
    return false;
}

static bool wants(const struct request *request, const char *part)
{
    return is_among(request->page.parts ? request->page.parts
                                        : "report,slow,now,recent," PAGE_ALL_PROFILES,
                    part);
}

static bool wants_of_profile(const struct request *request, const char *part)
{
    return wants(request, part) || wants(request, PAGE_ALL_PROFILES);
}

enum detail page_detail(const struct request *request)
{
    return wants(request, "threads") ? DETAIL_STACKS
           : wants(request, "stalls") || wants(request, "slow") || wants(request, "now") ||
                   wants(request, "recent")
               ? DETAIL_ALL
               : DETAIL_TOTALS;
}

/* Of one source: `scopes`, `samples` for the first kind, or `samples_NAME`. Its parts are that,
 * and that with `_by_thread` and `_rows`. */
static int put_source(struct json *json, struct profile *profile, const struct request *request,
                      struct flame_tree_choice choice)
{
    static const char *const endings[] = {"", "_by_thread", "_rows"};
    int error = 0;
    for (size_t i = 0; i < COUNT_OF(endings) && !error; i++) {
        char key[64];
        snprintf(key, sizeof key, "%s%s%s%s", choice.samples ? "samples" : "scopes",
                 choice.sample_kind ? "_" : "",
                 choice.sample_kind ? sample_kinds[choice.sample_kind].name : "", endings[i]);
        choice.threads = i == 1;
        if (wants_of_profile(request, key))
            error = i < 2            ? page_put_flame(json, key, profile, choice)
                    : choice.samples ? page_put_sample_rows(json, key, profile, choice.sample_kind)
                                     : page_put_scope_rows(json, key, profile);
    }
    return error;
}

static void put_kinds(struct json *json, const struct profile *profile)
{
    json_open(json, "sample_kinds", '[');
    for (uint32_t kind = 0; sample_kinds[kind].name; kind++) {
        if (!sample_kinds[kind].pprof_route)
            continue;
        json_open(json, NULL, '{');
        json_string(json, "name", sample_kinds[kind].name);
        json_string(json, "unit",
                    sample_kinds[kind].is_shown_as_count ? "samples"
                                                         : sample_kind_unit(kind, false));
        json_bool(json, "exists", samples_sum(&profile->samples, kind).samples);
        name_notes_put_json(json, "name_notes", profile, kind, false);
        name_notes_put_json(json, "line_notes", profile, kind, true);
        if (sample_kinds[kind].unit == SAMPLE_UNIT_BYTES)
            heap_notes_put_kind_json(json, profile, kind);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_bool(json, "has_scopes", profile->merged.list.count > 1);
}

static int put_profiles(struct json *json, struct profile *profile, const struct request *request)
{
    struct flame_tree_choice choice = {.idle = request->page.idle, .has_ids = true};
    int error = put_source(json, profile, request, choice);
    for (choice.samples = true; !error && sample_kinds[choice.sample_kind].name;
         choice.sample_kind++) {
        if (sample_kinds[choice.sample_kind].pprof_route)
            error = put_source(json, profile, request, choice);
    }
    if (!error && wants_of_profile(request, "histograms"))
        error = page_put_histograms(json, profile, request->page.name);
    json_open(json, "totals", '{');
    columns_put_totals_json(json, profile, &profile->merged);
    heap_notes_put_json(json, profile);
    json_close(json, '}');
    const char *parts = request->page.parts;
    bool has_names =
        wants(request, PAGE_ALL_PROFILES) || strstr(parts, "scopes") || strstr(parts, "samples");
    json_open(json, "names", '[');
    for (uint32_t i = 0; has_names && i < profile->names.list.count; i++)
        json_text(json, NULL, profile->names.list.at[i].text, profile->names.list.at[i].length);
    json_close(json, ']');
    return error;
}

static void put_linked_calls(struct json *json, const struct profile *profile,
                             const struct stats *sums, const struct request *request)
{
    json_open(json, "linked", '[');
    for (uint32_t i = 0; i < profile->slows.calls.count; i++) {
        const struct slow_entry *call = &profile->slows.calls.at[i];
        if (call->is.tid != request->page.tid || call->is.duration_ns != request->page.duration_ns)
            continue;
        slow_open_call_json(json, profile, sums, call);
        json_close(json, '}');
    }
    json_close(json, ']');
}

/* The slow calls, with one for each stall. With `repeats` the others are there too, each with the
 * index of its `stand_in`. */
static int put_stalls(struct json *json, struct profile *profile, const struct request *request)
{
    struct slow_calls *slows = &profile->slows;
    struct stats *sums = paths_sum(&profile->merged, profile->names.list.count);
    bool keeps_repeats = wants(request, "repeats");
    uint64_t shown = 0, repeats = 0;
    if (!sums)
        return -ENOMEM;
    json_open(json, "stalls", '{');
    put_linked_calls(json, profile, sums, request);
    slow_calls_match(slows, &profile->names,
                     (struct slow_filter){request->match, .search = request->search});
    uint32_t *stand_ins = timeline_find_repeats(profile);
    int error = stand_ins ? 0 : -ENOMEM;
    json_open(json, "calls", '[');
    for (uint32_t i = 0; !error && i < slows->calls.count && !json->sink->error; i++) {
        bool is_left_out = stand_ins[i] != NONE && !keeps_repeats;
        repeats += is_left_out;
        if (is_left_out || shown++ >= request->limit)
            continue;
        slow_open_call_json(json, profile, sums, &slows->calls.at[i]);
        json_number_or_null(json, "stand_in", stand_ins[i], stand_ins[i] != NONE);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_number(json, "omitted", excess_u64(shown, request->limit));
    json_number(json, "repeats", repeats);
    json_close(json, '}');
    free(stand_ins);
    paths_free_sums(sums, profile->names.list.count);
    return error;
}

/* The range that `diff` would compare this one with. */
static void put_baseline(struct json *json, struct interval covered, struct interval asked)
{
    struct interval base = baseline_before(asked.from_unix_ns ? asked : covered, covered.to_unix_ns,
                                           covered.from_unix_ns);
    json_time(json, "base_from", base.from_unix_ns);
    json_time(json, "base_to", base.to_unix_ns);
}

int page_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    const struct {
        const char *name;
        json_view *put;
        struct request request;
    } views[] = {
        {"ps", ps_put_json, {.limit = UINT64_MAX}},
        {"report", report_put_json, {.match = request->match, .limit = ROWS_BY_DEFAULT}},
        {"slow", slow_put_json, {.match = request->match, .limit = CALLS_BY_DEFAULT}},
        {"now", now_put_json, {.match = request->match, .limit = CALLS_BY_DEFAULT}},
        {"threads",
         now_put_json,
         {.detail = DETAIL_STACKS,
          .search = request->search,
          .limit = request->limit,
          .now.events = EVENTS_OF_A_THREAD}},
        {"recent", recent_put_json, {.match = request->match, .limit = EVENTS_OF_A_THREAD}}};
    uint64_t answer_cpu_ns = 0;
    int error = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.at[i].state < PROCESS_EXITED)
            answer_cpu_ns = max_u64(answer_cpu_ns, profile->processes.at[i].answer_cpu_ns);
    }
    json_number(json, "answer_cpu_ns", answer_cpu_ns);
    if (request_has_window(request))
        put_baseline(json, profile_interval(profile), request->window);
    for (size_t i = 0; i < COUNT_OF(views) && !error; i++) {
        if (i && !wants(request, views[i].name))
            continue;
        json_open(json, views[i].name, '{');
        error = views[i].put(profile, &views[i].request, json);
        json_close(json, '}');
    }
    if (!error && wants(request, "stalls"))
        error = put_stalls(json, profile, request);
    put_kinds(json, profile);
    return error ? error : put_profiles(json, profile, request);
}
