/* What every thread is inside, and the spans that are open. */
#include "text/heading.h"
#include "text/units.h"
#include "util/search.h"
#include "views/health.h"
#include "views/now_stacks.h"
#include "views/now_threads.h"
#include "views/stack_parts.h"

#include <inttypes.h>
#include <stdio.h>

#define SPANS_BY_DEFAULT 20
#define CRASH_FRAMES 40

static bool is_shown(const struct profile *profile, const struct request *request,
                     const struct thread *thread)
{
    return now_thread_matches(profile, request, thread, NULL) &&
           heading_thread_is_current(profile, thread) &&
           (thread->open.count || thread->is.kind != THREAD_FIBER);
}

static int compare_spans(const void *a, const void *b)
{
    return compare_u64(((const struct open_span *)b)->is.age_ns,
                       ((const struct open_span *)a)->is.age_ns);
}

/* Leaves those that are shown, oldest first. */
static void choose_spans(struct profile *profile, const struct request *request)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < profile->spans.count; i++) {
        struct open_span span = profile->spans.at[i];
        const struct name_entry *scope = &profile->names.list.at[span.is.name];
        if (request_matches(request, scope->text, scope->length) &&
            (!request->search || search_finds(request->search, scope->text, scope->length) ||
             search_finds(request->search, span.tag.text, span.tag.length)) &&
            heading_thread_is_current(profile, &(struct thread){span.process}))
            profile->spans.at[kept++] = span;
    }
    profile->spans.count = kept;
    if (kept)
        qsort(profile->spans.at, kept, sizeof *profile->spans.at, compare_spans);
}

static void put_spans_json(struct profile *profile, const struct request *request,
                           struct json *json)
{
    choose_spans(profile, request);
    json_open(json, "spans", '[');
    for (uint32_t i = 0; i < profile->spans.count && i < request->limit; i++) {
        const struct open_span *span = &profile->spans.at[i];
        const struct name_entry *scope = &profile->names.list.at[span->is.name];
        json_open(json, NULL, '{');
        json_text(json, "name", scope->text, scope->length);
        tag_put_json(json, &span->tag);
        json_number(json, "pid", profile->processes.at[span->process].pid);
        json_number(json, "tid", span->is.tid);
        json_number(json, "age_ns", span->is.age_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_number(json, "omitted_spans", excess_u64(profile->spans.count, request->limit));
}

static int put_spans_text(struct profile *profile, const struct request *request,
                          const struct screen *screen)
{
    static const struct grid_column columns[] = {
        {"SPAN", true}, {"FOR"}, {"BEGUN BY", true, .spare = 1}, {"TAG", true}};
    struct grid grid = {columns, COUNT_OF(columns)};
    uint64_t limit = request->limit == UINT64_MAX ? SPANS_BY_DEFAULT : request->limit;
    for (uint32_t i = 0; i < profile->spans.count && i < limit; i++) {
        const struct open_span *span = &profile->spans.at[i];
        const struct name_entry *scope = &profile->names.list.at[span->is.name];
        char tid[32];
        snprintf(tid, sizeof tid, "tid %" PRIu64, span->is.tid);
        grid_add_text(&grid, 0, scope->text, scope->length);
        grid_add(&grid, units_time(span->is.age_ns).text);
        grid_add(&grid, tid);
        struct shown_tag tag = tag_show(&span->tag);
        grid_add_text(&grid, 0, tag.text, tag.length);
    }
    sink_puts(screen->sink, grid.cells.count ? "\n" : "");
    int error = grid_finish(&grid, screen);
    if (profile->spans.count > limit)
        screen_say(screen, TONE_FAINT, "%s more of them, all younger.",
                   units_count(profile->spans.count - limit).text);
    return error;
}

static int put_threads_json(struct profile *profile, const struct request *request,
                            struct json *json)
{
    uint32_t *order = now_order_threads(profile);
    uint64_t shown = 0;
    if (!order)
        return -ENOMEM;
    json_open(json, "threads", '[');
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct thread *thread = &profile->threads.at[order[i]];
        if (!is_shown(profile, request, thread) || shown++ >= request->limit)
            continue;
        now_open_thread_json(json, profile, request, thread);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_number(json, "omitted_threads", excess_u64(shown, request->limit));
    free(order);
    return 0;
}

/* The process that crashed last, or NONE. */
static uint32_t last_crashed(const struct profile *profile)
{
    const struct process_info *all = profile->processes.at;
    uint32_t last = NONE;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (crash_is_known(&all[i]) &&
            (last == NONE || all[i].taken_unix_ns > all[last].taken_unix_ns))
            last = i;
    }
    return last;
}

int now_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    heading_put_gaps_json(json, profile);
    int error = (request->detail == DETAIL_STACKS ? now_stacks_put_json
                                                  : put_threads_json)(profile, request, json);
    put_spans_json(profile, request, json);
    crash_put_json(json, profile, last_crashed(profile));
    return error;
}

static void add_thread(struct grid *grid, const struct profile *profile,
                       const struct thread *thread)
{
    char heading[HEADING_BYTES];
    heading_of_thread(profile, thread, heading);
    if (!thread->open.count) {
        grid->tone = TONE_FAINT;
        grid_add(grid, heading);
        grid_add(grid, "-");
        grid_add(grid, "(no scope)");
        grid_add(grid, "");
    }
    for (uint32_t i = 0; i < thread->open.count; i++) {
        const struct open_call *open = now_open_call(profile, thread, i);
        const struct name_entry *scope = &profile->names.list.at[open->is.name];
        grid->tone = scope->kind == NAME_IDLE ? TONE_FAINT : TONE_PLAIN;
        grid_add(grid, i ? "" : heading);
        grid_add(grid, open->is.timed ? "" : open->is.age_ns ? "~" : "untimed");
        if (open->is.timed || open->is.age_ns)
            grid_append(grid, units_time(open->is.age_ns).text);
        grid_add_text(grid, 2 * i, scope->text, scope->length);
        if (scope->kind == NAME_IDLE)
            grid_remark(grid, " (idle)");
        struct shown_tag tag = tag_show(&open->tag);
        grid_add_text(grid, 0, tag.text, tag.length);
    }
}

static void put_crashes_text(const struct profile *profile, const struct screen *screen)
{
    const char *advice = NULL;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        crash_put_text(screen, profile, i, CRASH_FRAMES);
        advice = advice ? advice : health_crash_advice(&profile->processes.at[i]);
    }
    if (advice)
        screen_say(screen, TONE_WARNING, "%s", advice);
}

static bool has_live_process(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.at[i].state < PROCESS_EXITED)
            return true;
    }
    return false;
}

int now_put_text(struct profile *profile, const struct request *request,
                 const struct screen *screen)
{
    if (request->detail == DETAIL_STACKS && has_live_process(profile)) {
        heading_put(screen, profile);
        put_crashes_text(profile, screen);
        choose_spans(profile, request);
        int error = now_stacks_put_text(profile, request, screen);
        return error ? error : put_spans_text(profile, request, screen);
    }
    struct grid_column columns[] = {{"THREAD", true}, {"FOR"}, {"INSIDE", true}, {NULL, true}};
    struct grid grid = {columns, COUNT_OF(columns)};
    bool has_died = false;
    uint32_t *order = now_order_threads(profile);
    uint64_t shown = 0;
    if (!order)
        return -ENOMEM;
    for (uint32_t index = 0; index < profile->threads.count; index++) {
        const struct thread *thread = &profile->threads.at[order[index]];
        if (!is_shown(profile, request, thread) || shown++ >= request->limit)
            continue;
        add_thread(&grid, profile, thread);
        for (uint32_t i = 0; i < thread->open.count; i++) {
            columns[3].title =
                now_open_call(profile, thread, i)->tag.length ? "TAG" : columns[3].title;
            has_died |= profile->processes.at[thread->process].state == PROCESS_DIED;
        }
    }
    free(order);
    choose_spans(profile, request);
    heading_put_above_threads(screen, profile, &grid,
                              request->match ? "No thread matches."
                                             : "No live thread has entered a scope.");
    int error = grid_finish(&grid, screen);
    if (shown > request->limit)
        screen_say(screen, TONE_FAINT, "%s more thread%s past the limit.",
                   units_count(shown - request->limit).text, units_plural(shown - request->limit));
    error = error ? error : put_spans_text(profile, request, screen);
    if (has_died) {
        sink_puts(screen->sink, "\n");
        screen_say(screen, TONE_FAINT,
                   "FOR runs until the daemon saw the death, which is usually some tens of "
                   "milliseconds too long.");
    }
    put_crashes_text(profile, screen);
    return error;
}
