/* Trace JSON. Each process has its threads' recent calls and its open spans. Each slow call is a
 * process of its own, since its timeline may repeat those. Samples have no times, so they are laid
 * side by side as in a flame graph. */
#include "core/util/utf8.h"
#include "export/formats.h"
#include "export/trace_nesting.h"
#include "profile/flame_tree.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/slow_analysis.h"

#include <stdio.h>

#define SLOW_CALLS_BY_DEFAULT 100
/* Past every true pid and tid. */
#define FIRST_MADE_UP_ID (UINT64_C(1) << 23)

struct trace {
    const struct profile *profile;
    struct json json;
    uint64_t origin_unix_ns;
    uint64_t pid, tid; /* of the events that are being written */
    uint64_t span_count;
    ARRAY(struct trace_slice) slices; /* of one process, until they are written */
    int error;
};

static void open_event(struct trace *trace, const char *phase, const char *name, size_t length)
{
    json_open(&trace->json, NULL, '{');
    json_string(&trace->json, "ph", phase);
    json_text(&trace->json, "name", name, length);
    json_number(&trace->json, "pid", trace->pid);
    json_number(&trace->json, "tid", trace->tid);
}

static void put_label(struct trace *trace, const char *what, const char *label)
{
    open_event(trace, "M", what, strlen(what));
    json_string(&trace->json, "cat", "__metadata");
    json_number(&trace->json, "ts", 0);
    json_open(&trace->json, "args", '{');
    json_string(&trace->json, "name", label);
    json_close(&trace->json, '}');
    json_close(&trace->json, '}');
}

/* Spans overlap, so each is a pair of events with an id. */
static void put_slice(struct trace *trace, struct trace_slice slice)
{
    const struct name_entry *scope = &trace->profile->names.list.at[slice.name];
    struct json *json = &trace->json;
    bool is_span = scope->kind == NAME_SPAN;
    uint64_t start_ns = excess_u64(slice.start_unix_ns, trace->origin_unix_ns);
    trace->span_count += is_span;
    for (int end = 0; end <= is_span; end++) {
        open_event(trace, !is_span ? "X" : end ? "e" : "b", scope->text, scope->length);
        json_string(json, "cat", name_table_kind(&trace->profile->names, (uint32_t)slice.name));
        json_microseconds(json, "ts", start_ns + (end ? slice.duration_ns : 0));
        if (is_span)
            json_number(json, "id", trace->span_count);
        else
            json_microseconds(json, "dur", slice.duration_ns);
        json_open(json, "args", '{');
        if (slice.tag && slice.tag->length)
            tag_put_json(json, slice.tag);
        if (slice.flags)
            json_bool(json, slice.flags == PRECISION_MASK ? "approximate" : "at_least", true);
        json_close(json, '}');
        json_close(json, '}');
    }
}

static void add_slice(struct trace *trace, struct trace_slice slice)
{
    struct trace_slice *added = array_add(&trace->slices);
    if (added)
        *added = slice;
    else
        trace->error = -ENOMEM;
}

static void put_slices(struct trace *trace)
{
    if (trace->slices.count && !trace_nest(trace->slices.at, trace->slices.count))
        trace->error = -ENOMEM;
    for (uint32_t i = 0; i < trace->slices.count; i++) {
        trace->tid = trace->slices.at[i].tid;
        put_slice(trace, trace->slices.at[i]);
    }
    trace->slices.count = 0;
}

static void put_present(struct trace *trace)
{
    const struct profile *profile = trace->profile;
    for (uint32_t index = 0; index < profile->threads.count; index++) {
        const struct thread *thread = &profile->threads.at[index];
        const struct process_info *info = &profile->processes.at[thread->process];
        if (!thread->events.count)
            continue;
        trace->pid = info->pid;
        trace->tid = thread->is.kind == THREAD_FIBER ? FIRST_MADE_UP_ID + index : thread->is.tid;
        put_label(trace, "process_name", info->name);
        put_label(trace, "thread_name", thread->name);
        for (uint32_t i = 0; i < thread->events.count; i++) {
            const struct item_event *event = &profile->events.at[thread->events.first + i];
            add_slice(trace,
                      (struct trace_slice){event->name, info->taken_unix_ns - event->net_age_ns,
                                           event->duration_ns, NULL,
                                           (event->open ? SLICE_OPEN : 0) | event->precision,
                                           trace->tid, event->depth});
        }
        put_slices(trace);
    }
    for (uint32_t i = 0; i < profile->spans.count; i++) {
        const struct open_span *span = &profile->spans.at[i];
        const struct process_info *info = &profile->processes.at[span->process];
        trace->pid = info->pid;
        trace->tid = span->is.tid;
        put_slice(trace, (struct trace_slice){span->is.name, info->taken_unix_ns - span->is.age_ns,
                                              span->is.age_ns, &span->tag, SLICE_OPEN});
    }
}

static void add_track(struct trace *trace, const struct slow_entry *call,
                      const struct slow_track *track, bool has_threads)
{
    for (uint32_t i = 0; i < track->slices.count; i++) {
        const struct item_slice *slice = &trace->profile->slows.slices.at[track->slices.first + i];
        add_slice(trace,
                  (struct trace_slice){slice->name,
                                       call->is.start_unix_ns + slice->start_ns - slice->early_ns,
                                       slice->duration_ns, NULL, slice->flags,
                                       has_threads ? slice->tid : trace->tid, slice->depth});
    }
}

static void put_slow_call(struct trace *trace, const struct slow_entry *call, uint32_t rank)
{
    const struct slow_calls *slows = &trace->profile->slows;
    const struct name_entry *scope = &trace->profile->names.list.at[call->is.name];
    char label[HEADING_BYTES];
    snprintf(label, sizeof label, "slow %u: %.*s, %s", rank + 1,
             (int)utf8_clip(scope->text, scope->length, 100), scope->text,
             units_time(call->is.duration_ns).text);
    trace->pid = FIRST_MADE_UP_ID + rank;
    trace->tid = call->is.tid;
    put_label(trace, "process_name", label);
    put_label(trace, "thread_name", slow_calls_own_track(slows, call)->name);
    struct trace_slice whole = {call->is.name, call->is.start_unix_ns,     call->is.duration_ns,
                                &call->tag,    slow_calls_precision(call), call->is.tid};
    if (scope->kind == NAME_SPAN)
        put_slice(trace, whole);
    else
        add_slice(trace, whole);
    add_track(trace, call, slow_calls_own_track(slows, call), scope->kind == NAME_SPAN);
    for (uint32_t i = 1; i < call->tracks.count; i++) {
        const struct slow_track *track = &slows->tracks.at[call->tracks.first + i];
        snprintf(label, sizeof label, "meanwhile: %s %llu", track->name,
                 (unsigned long long)track->tid);
        trace->tid = FIRST_MADE_UP_ID + i;
        put_label(trace, "thread_name", label);
        add_track(trace, call, track, false);
    }
    put_slices(trace);
}

static int put_calls(struct trace *trace, struct profile *profile, const struct request *request)
{
    const struct slow_entry **chosen = calloc(profile->slows.calls.count + 1, sizeof *chosen);
    uint32_t count = 0;
    if (!chosen)
        return -ENOMEM;
    slow_calls_match(&profile->slows, &profile->names, (struct slow_filter){0});
    timeline_choose(profile, chosen, &count,
                    request->limit == UINT64_MAX ? SLOW_CALLS_BY_DEFAULT : request->limit,
                    UINT32_MAX);
    put_present(trace);
    for (uint32_t i = 0; i < count; i++)
        put_slow_call(trace, chosen[i], i);
    free(chosen);
    free(trace->slices.at);
    return trace->error;
}

static int put_samples(struct trace *trace, struct profile *profile, const struct request *request)
{
    struct paths stacks;
    uint64_t next_ns[MAX_DEPTH + 2] = {0, trace->origin_unix_ns};
    int error = export_stacks(&stacks, profile, request, true);
    trace->pid = trace->tid = FIRST_MADE_UP_ID;
    put_label(trace, "process_name", "samples, in no order of time");
    put_label(trace, "thread_name", "stacks");
    for (uint32_t index = 0; !error && (index = flame_tree_next(&stacks, index)) != NONE;) {
        const struct path *path = &stacks.list.at[index];
        uint64_t *start_ns = &next_ns[path->depth];
        put_slice(trace, (struct trace_slice){path->scope, *start_ns, path->stats.total_ns});
        start_ns[1] = *start_ns;
        *start_ns += path->stats.total_ns;
    }
    paths_free(&stacks);
    return error;
}

int trace_put(struct profile *profile, const struct request *request, struct sink *sink)
{
    struct trace trace = {profile, json_start(sink), UINT64_MAX};
    for (uint32_t i = 0; i < profile->processes.count; i++)
        trace.origin_unix_ns =
            min_u64(trace.origin_unix_ns, profile->processes.at[i].started_unix_ns);
    trace.origin_unix_ns =
        profile->processes.count ? trace.origin_unix_ns / NS_PER_MS * NS_PER_MS : 0;
    json_open(&trace.json, "traceEvents", '[');
    int error = export_has_samples(profile, request) ? put_samples(&trace, profile, request)
                                                     : put_calls(&trace, profile, request);
    json_close(&trace.json, ']');
    json_string(&trace.json, "displayTimeUnit", "ns");
    json_open(&trace.json, "otherData", '{');
    json_time(&trace.json, "origin", trace.origin_unix_ns);
    json_close(&trace.json, '}');
    return error ? error : json_finish(&trace.json);
}
