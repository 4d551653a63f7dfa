/* The slowest calls, each with what ran inside it and what the other threads were inside. */
#include "core/util/utf8.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/health.h"
#include "views/slow_analysis.h"
#include "views/stack_parts.h"
#include "views/views.h"

#include <inttypes.h>
#include <stdio.h>

#define CALLS_BY_DEFAULT 5
#define OF_ONE_NAME_BY_DEFAULT 2
#define ROWS_IN_TEXT 12
#define TRACKS_IN_TEXT 3
#define FRAMES_IN_TEXT 20
#define OVERDUE_NS (100 * NS_PER_MS)

struct view {
    const struct profile *profile;
    struct stats *sums;
    struct threshold threshold;
};

static const struct name_entry *scope_of(const struct view *view, uint64_t name)
{
    return &view->profile->names.list.at[name];
}

static struct view open_view(struct profile *profile, const struct request *request)
{
    slow_calls_match(&profile->slows, &profile->names, (struct slow_filter){request->match});
    struct threshold threshold = request->tag ? timeline_threshold(profile) : (struct threshold){0};
    slow_calls_match(&profile->slows, &profile->names, (struct slow_filter){.tag = request->tag});
    return (struct view){profile, paths_sum(&profile->merged, profile->names.list.count),
                         profile->slows.calls.count ? (struct threshold){0} : threshold};
}

static const struct slow_track *track_of(const struct view *view, const struct slow_entry *call,
                                         uint32_t index)
{
    return &view->profile->slows.tracks.at[call->tracks.first + index];
}

static const struct item_slice *slice_of(const struct view *view, const struct slow_track *track,
                                         uint32_t index)
{
    return &view->profile->slows.slices.at[track->slices.first + index];
}

static void put_name_json(struct json *json, const struct view *view, uint64_t name)
{
    uint64_t usual_ns;
    bool has_usual = timeline_usual_ns(view->sums, name, &usual_ns);
    json_open(json, NULL, '{');
    json_text(json, "name", scope_of(view, name)->text, scope_of(view, name)->length);
    json_string(json, "kind", name_table_kind(&view->profile->names, (uint32_t)name));
    json_number_or_null(json, "usual_ns", usual_ns, has_usual);
}

static void open_event_json(struct json *json, const struct view *view,
                            const struct item_slice *slice, uint64_t depth)
{
    put_name_json(json, view, slice->name);
    json_number(json, "depth", depth);
    json_difference(json, "start_ns", slice->start_ns, slice->early_ns);
    json_number(json, "duration_ns", slice->duration_ns);
    json_bool(json, "open", slice->flags & SLICE_OPEN);
    json_bool(json, "untimed", slice->flags & SLICE_UNTIMED);
    json_bool(json, "approximate", slice->flags & SLICE_TICK);
}

static void put_tracks_json(struct json *json, const struct view *view,
                            const struct slow_entry *call)
{
    if (!(call->is.flags & SLOW_HAS_TRACKS)) {
        json_string(json, "meanwhile", NULL);
        return;
    }
    json_open(json, "meanwhile", '[');
    for (uint32_t index = 1; index < call->tracks.count; index++) {
        const struct slow_track *track = track_of(view, call, index);
        json_open(json, NULL, '{');
        json_number(json, "tid", track->tid);
        json_string(json, "name", track->name);
        json_open(json, "events", '[');
        for (uint32_t i = 0; i < track->slices.count; i++) {
            const struct item_slice *slice = slice_of(view, track, i);
            open_event_json(json, view, slice, excess_u64(slice->depth, 1));
            json_close(json, '}');
        }
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
}

void slow_open_call_json(struct json *json, const struct profile *profile, const struct stats *sums,
                         const struct slow_entry *call)
{
    const struct view *view = &(struct view){profile, (struct stats *)sums};
    struct timeline timeline;
    bool is_sampled = call->is.flags & SLOW_SAMPLED;
    timeline_make(&timeline, view->profile, view->sums, call, MOST_SLICES);
    put_name_json(json, view, call->is.name);
    tag_put_json(json, &call->tag);
    json_number(json, "pid", call->is.pid);
    json_number(json, "tid", call->is.tid);
    json_string(json, "thread", slow_calls_own_track(&view->profile->slows, call)->name);
    json_time(json, "time", call->is.start_unix_ns);
    json_number(json, "duration_ns", call->is.duration_ns);
    json_bool(json, "untimed", call->is.flags & SLOW_UNTIMED);
    json_bool(json, "approximate", call->is.flags & SLOW_TICK);
    json_number_or_null(json, "blocked_ns", call->is.blocked_ns, is_sampled);
    json_number_or_null(json, "preempted_ns", call->is.preempted_ns, is_sampled);
    json_bool(json, "estimated", call->is.flags & SLOW_ROUGH);
    json_number_or_null(json, "work_ns", item_slow_work_ns(&call->is),
                        call->is.flags & (SLOW_SAMPLED | SLOW_RESUMED));
    stack_put_json(json, profile, stacks_at(&profile->stacks, call->cause));
    wait_put_json(json, stacks_at(&profile->stacks, call->cause));
    holder_put_json(json, profile, stacks_at(&profile->stacks, call->holder));
    json_number(json, "omitted_calls", timeline.omitted_calls);
    json_number(json, "omitted_ns", timeline.omitted_ns);
    json_number_or_null(json, "cause", timeline.cause - 1, timeline.cause);
    json_open(json, "events", '[');
    for (const struct timeline_row *row = timeline.rows + 1; row < timeline.rows + timeline.count;
         row++) {
        open_event_json(json, view, &row->is, row->is.depth);
        json_number(json, "tid", row->is.tid);
        json_number(json, "omitted_ns", row->omitted_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
    put_tracks_json(json, view, call);
}

int slow_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    struct view view = open_view(profile, request);
    if (!view.sums)
        return -ENOMEM;
    heading_put_gaps_json(json, profile);
    json_open(json, "calls", '[');
    for (uint32_t i = 0; i < profile->slows.calls.count && i < request->limit && !json->sink->error;
         i++) {
        slow_open_call_json(json, profile, view.sums, &profile->slows.calls.at[i]);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_number(json, "omitted", excess_u64(profile->slows.calls.count, request->limit));
    json_number_or_null(json, "sure_to_keep_ns", view.threshold.duration_ns,
                        view.threshold.duration_ns);
    paths_free_sums(view.sums, profile->names.list.count);
    return 0;
}

static void add_row(struct grid *grid, const struct view *view, const struct item_slice *slice,
                    uint64_t depth, const char *thread)
{
    const struct name_entry *scope = scope_of(view, slice->name);
    char start[40], took[40];
    uint64_t usual_ns;
    bool has_usual = timeline_usual_ns(view->sums, slice->name, &usual_ns);
    snprintf(start, sizeof start, "%c%s", slice->early_ns ? '-' : '+',
             units_time(slice->early_ns + slice->start_ns).text);
    snprintf(took, sizeof took, "%s%s",
             slice->flags == PRECISION_MASK ? "~"
             : slice->flags                 ? ">"
                                            : "",
             units_time(slice->duration_ns).text);
    grid_add(grid, thread);
    grid_add(grid, start);
    grid_add(grid, took);
    grid_add(grid, has_usual ? units_time(usual_ns).text : "-");
    grid_add_text(grid, 2 * (uint32_t)depth, scope->text, scope->length);
}

static void add_timeline(struct grid *grid, const struct view *view, const struct slow_entry *call)
{
    struct timeline timeline;
    char text[HEADING_BYTES];
    bool is_span = scope_of(view, call->is.name)->kind == NAME_SPAN;
    timeline_make(&timeline, view->profile, view->sums, call, ROWS_IN_TEXT);
    timeline.rows[0].is.flags = slow_calls_precision(call);
    for (uint32_t i = 0; i < timeline.count; i++) {
        const struct item_slice *slice = &timeline.rows[i].is;
        bool is_cause = i == timeline.cause && timeline.count > 1;
        text[0] = '\0';
        if (!i)
            snprintf(text, sizeof text, "%s %" PRIu64,
                     slow_calls_own_track(&view->profile->slows, call)->name, call->is.tid);
        else if (is_span && slice->depth == 1)
            snprintf(text, sizeof text, "on %" PRIu64, slice->tid);
        grid->tone = is_cause ? TONE_WARNING : TONE_PLAIN;
        add_row(grid, view, slice, slice->depth, text);
        if (is_cause)
            grid_remark(grid,
                        timeline.rows[i].omitted_ns >
                                slice->duration_ns - min_u64(slice->children_ns, slice->duration_ns)
                            ? "  <- here, in shorter calls"
                        : i       ? "  <- here"
                        : is_span ? "  <- between these"
                                  : "  <- here, in no timed child");
    }
    if (!timeline.omitted_calls)
        return;
    grid->tone = TONE_FAINT;
    snprintf(text, sizeof text, "  (%s shorter call%s)", units_count(timeline.omitted_calls).text,
             units_plural(timeline.omitted_calls));
    struct shown omitted = units_time(timeline.omitted_ns);
    const char *cells[] = {"", "", omitted.text, "", text};
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        grid_add(grid, cells[i]);
}

static void add_tracks(struct grid *grid, const struct view *view, const struct slow_entry *call)
{
    grid->tone = TONE_FAINT;
    for (uint32_t i = 0; i < grid->column_count && call->tracks.count > 1; i++)
        grid_add(grid, i ? "" : "Meanwhile:");
    grid->tone = TONE_PLAIN;
    for (uint32_t index = 1; index < call->tracks.count && index <= TRACKS_IN_TEXT; index++) {
        const struct slow_track *track = track_of(view, call, index);
        char thread[HEADING_BYTES];
        snprintf(thread, sizeof thread, "%s %" PRIu64, track->name, track->tid);
        for (uint32_t i = 0; i < track->slices.count; i++)
            add_row(grid, view, slice_of(view, track, i),
                    excess_u64(slice_of(view, track, i)->depth, 1), i ? "" : thread);
    }
}

static void put_cause_text(const struct screen *screen, const struct profile *profile,
                           const struct slow_entry *call)
{
    const struct stack_entry *cause = stacks_at(&profile->stacks, call->cause),
                             *holder = stacks_at(&profile->stacks, call->holder);
    if (!cause)
        return;
    screen_say(screen, TONE_WARNING, "It %s%s:", cause->is.wait ? "waited " : "mostly ran here",
               cause->is.wait ? wait_in_words(cause).text : "");
    stack_put_text(screen, profile, cause, FRAMES_IN_TEXT);
    const char *refusal = health_look_refusal(&profile->processes.at[cause->process]);
    if (refusal && !cause->count)
        screen_say(screen, TONE_FAINT, "    %s", refusal);
    const char *part = cause->is.wait == WAIT_JOIN ? "had yet to end" : "held it";
    if (!holder && cause->is.holder_tid)
        screen_say(screen, TONE_WARNING, "Thread %" PRIu64 " %s.", cause->is.holder_tid, part);
    if (!holder)
        return;
    screen_say(screen, TONE_WARNING, "%s (tid %" PRIu64 ") %s, and was %s%s%s", holder->name,
               holder->is.tid, part, holder->is.wait ? "waiting " : "running",
               holder->is.wait ? wait_in_words(holder).text : "", holder->count ? ":" : ".");
    stack_put_text(screen, profile, holder, FRAMES_IN_TEXT);
}

static void put_threshold(const struct screen *screen, const struct view *view)
{
    char work[96] = "";
    if (view->threshold.work_ns)
        snprintf(work, sizeof work, ", or to have %s of work of its own",
                 units_time(view->threshold.work_ns).text);
    if (view->threshold.duration_ns)
        screen_say(screen, TONE_PLAIN,
                   "Only the slowest calls are kept. To be sure of a place, a call of %s had to "
                   "take %s%s.",
                   scope_of(view, view->threshold.name)->text,
                   units_time(view->threshold.duration_ns).text, work);
}

static int put_call_text(const struct screen *screen, const struct view *view,
                         const struct slow_entry *call)
{
    static const struct grid_column columns[] = {
        {"THREAD", true}, {"START", .spare = 1}, {"TOOK"}, {"USUAL"}, {"SCOPE", true}};
    struct grid grid = {columns, COUNT_OF(columns)};
    struct shown_tag shown = tag_show(&call->tag);
    char pid[32] = "", tag[4 * sizeof shown.text + UTF8_ESCAPE_BYTES] = "";
    if (view->profile->processes.count > 1 || view->profile->processes.at[0].processes > 1)
        snprintf(pid, sizeof pid, ", pid %" PRIu64, call->is.pid);
    utf8_escape(shown.text, shown.length, tag);
    sink_puts(screen->sink, "\n");
    screen_say(screen, TONE_BOLD, "%s took %s%s at %s%s%s%s", scope_of(view, call->is.name)->text,
               call->is.flags & SLOW_TICK      ? "about "
               : call->is.flags & SLOW_UNTIMED ? "at least "
                                               : "",
               units_time(call->is.duration_ns).text,
               time_show_moment(call->is.start_unix_ns, true).text, pid, tag[0] ? ", tag " : "",
               tag);
    const char *about = call->is.flags & SLOW_ROUGH ? "about " : "";
    if (call->is.flags & SLOW_SAMPLED)
        screen_say(screen, TONE_PLAIN, "Its thread was blocked for %s%s and preempted for %s%s.",
                   about, units_time(call->is.blocked_ns).text, about,
                   units_time(call->is.preempted_ns).text);
    if (call->is.flags & SLOW_SAMPLED && call->is.preempted_ns > call->is.duration_ns / 2)
        screen_say(screen, TONE_PLAIN, "So it was mostly waiting for a processor.");
    if (call->is.flags & SLOW_RESUMED)
        screen_say(screen, TONE_PLAIN, "Threads worked on it for %s.",
                   units_time(item_slow_work_ns(&call->is)).text);
    add_timeline(&grid, view, call);
    add_tracks(&grid, view, call);
    int error = grid_finish(&grid, screen);
    if (call->tracks.count > TRACKS_IN_TEXT + 1)
        screen_say(screen, TONE_FAINT, "--json has further threads.");
    put_cause_text(screen, view->profile, call);
    return error;
}

static void put_shedding(const struct screen *screen, const struct view *view)
{
    uint64_t calls = 0, untimed = 0;
    for (uint32_t scope = 0; scope < view->profile->names.list.count; scope++) {
        calls += view->sums[scope].calls;
        untimed += view->sums[scope].untimed;
    }
    if (!untimed)
        return;
    sink_puts(screen->sink, "\n");
    screen_say(
        screen, TONE_FAINT,
        profile_is_timed_only(view->profile)
            ? "%s of all calls were not timed. Version 0.1 of the library saw those only now and "
              "then, and > marks the least that one took."
            : "%s of all calls were not timed. Of those, each that took 10 ms is seen, and ~ marks "
              "a length that is right to within a kernel tick. Shorter ones may be missing.",
        units_share(untimed, calls).text);
}

/* A request that hangs is on no list of finished calls. */
static void put_overdue(const struct screen *screen, const struct view *view,
                        const struct request *request)
{
    const struct item_open *oldest = NULL;
    for (uint32_t i = 0; i < view->profile->open.count; i++) {
        const struct item_open *open = &view->profile->open.at[i].is;
        const struct name_entry *scope = scope_of(view, open->name);
        if (scope->kind != NAME_IDLE && stats_assigned_calls(&view->sums[open->name]) &&
            open->age_ns > 2 * view->sums[open->name].max_ns + OVERDUE_NS &&
            request_matches(request, scope->text, scope->length) &&
            (!oldest || open->age_ns > oldest->age_ns))
            oldest = open;
    }
    if (oldest)
        screen_say(screen, TONE_WARNING,
                   "A call of %s has been open for %s, far longer than any that ended. "
                   "`ringprof now` shows it.",
                   scope_of(view, oldest->name)->text, units_time(oldest->age_ns).text);
}

int slow_put_text(struct profile *profile, const struct request *request,
                  const struct screen *screen)
{
    struct view view = open_view(profile, request);
    const struct slow_entry **chosen = calloc(profile->slows.calls.count + 1, sizeof *chosen);
    uint64_t limit = request->limit == UINT64_MAX ? CALLS_BY_DEFAULT : request->limit;
    uint32_t count = 0;
    int error = view.sums && chosen ? 0 : -ENOMEM;
    if (!error && request->limit == UINT64_MAX)
        timeline_choose(profile, chosen, &count, limit, OF_ONE_NAME_BY_DEFAULT);
    if (!error)
        timeline_choose(profile, chosen, &count, limit, UINT32_MAX);
    heading_put(screen, profile);
    if (!error)
        put_overdue(screen, &view, request);
    for (uint32_t i = 0; i < count && !error; i++)
        error = put_call_text(screen, &view, chosen[i]);
    if (!count && limit && profile->processes.count)
        screen_say(screen, TONE_PLAIN, "%s",
                   request->match || request->tag
                       ? "No call matches. Open calls and those of idle scopes are not kept here."
                   : profile_is_window(profile) ? "No timed call ended in that time."
                                                : "No timed call has ended.");
    put_threshold(screen, &view);
    if (!error)
        put_shedding(screen, &view);
    free(chosen);
    paths_free_sums(view.sums, profile->names.list.count);
    return error;
}
