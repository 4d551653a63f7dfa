/* Each thread's last calls. */
#include "text/heading.h"
#include "text/units.h"
#include "views/views.h"

#define ROWS_BY_DEFAULT 20

/* Moves the thread's last `limit` matching events together, and gives the index of the first. */
static struct range choose(struct profile *profile, const struct request *request,
                           const struct thread *thread, uint64_t limit)
{
    uint32_t count = 0;
    if (!thread->events.count || !heading_thread_is_current(profile, thread))
        return (struct range){0, 0};
    struct item_event *events = &profile->events.at[thread->events.first];
    for (uint32_t i = 0; i < thread->events.count; i++) {
        const struct name_entry *scope = &profile->names.list.at[events[i].name];
        if (request_matches(request, scope->text, scope->length))
            events[count++] = events[i];
    }
    uint32_t kept = (uint32_t)min_u64(count, limit);
    return (struct range){thread->events.first + count - kept, kept};
}

static uint32_t depth_of(const struct item_event *event)
{
    return (uint32_t)excess_u64(event->depth, 1);
}

void recent_put_events_json(struct json *json, struct profile *profile, const struct thread *thread,
                            const struct request *request)
{
    struct range range = choose(profile, request, thread, request->limit);
    json_open(json, "events", '[');
    for (uint32_t i = 0; i < range.count; i++) {
        const struct item_event *event = &profile->events.at[range.first + i];
        const struct name_entry *scope = &profile->names.list.at[event->name];
        json_open(json, NULL, '{');
        json_text(json, "name", scope->text, scope->length);
        json_number(json, "depth", depth_of(event));
        json_number(json, "start_ns",
                    profile->events.at[range.first].net_age_ns - event->net_age_ns);
        json_number(json, "duration_ns", event->duration_ns);
        json_number(json, "age_ns", event->age_ns);
        json_bool(json, "open", event->open);
        json_bool(json, "untimed", event->precision & PRECISION_UNTIMED);
        json_bool(json, "approximate", event->precision & PRECISION_TICK);
        json_close(json, '}');
    }
    json_close(json, ']');
}

int recent_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    heading_put_gaps_json(json, profile);
    json_open(json, "threads", '[');
    for (uint32_t index = 0; index < profile->threads.count; index++) {
        const struct thread *thread = &profile->threads.at[index];
        if (!heading_thread_is_current(profile, thread))
            continue;
        heading_open_thread_json(json, profile, thread);
        recent_put_events_json(json, profile, thread, request);
        json_close(json, '}');
    }
    json_close(json, ']');
    return 0;
}

int recent_put_text(struct profile *profile, const struct request *request,
                    const struct screen *screen)
{
    static const struct grid_column columns[] = {
        {"THREAD", true}, {"AGO"}, {"TOOK"}, {"SCOPE", true}};
    struct grid grid = {columns, COUNT_OF(columns)};
    uint64_t limit = request->limit == UINT64_MAX ? ROWS_BY_DEFAULT : request->limit;
    for (uint32_t index = 0; index < profile->threads.count; index++) {
        char heading[HEADING_BYTES];
        struct range range = choose(profile, request, &profile->threads.at[index], limit);
        heading_of_thread(profile, &profile->threads.at[index], heading);
        for (uint32_t i = 0; i < range.count; i++) {
            const struct item_event *event = &profile->events.at[range.first + i];
            const struct name_entry *scope = &profile->names.list.at[event->name];
            grid.tone = scope->kind == NAME_IDLE ? TONE_FAINT : TONE_PLAIN;
            grid_add(&grid, i ? "" : heading);
            grid_add(&grid, units_time(event->age_ns).text);
            grid_add(&grid, units_time(event->duration_ns).text);
            grid_add_text(&grid, 2 * depth_of(event), scope->text, scope->length);
            if (event->open)
                grid_remark(&grid, " (open)");
            if (event->precision)
                grid_remark(&grid, event->precision & PRECISION_TICK ? " (about)" : " (at least)");
        }
    }
    heading_put_above_threads(screen, profile, &grid,
                              request->match ? "No recent call matches."
                                             : "No live thread has timed a call.");
    return grid_finish(&grid, screen);
}
