/* The processes, their settings and their health. */
#include "core/format/parse_value.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/health.h"
#include "views/views.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_shown(const struct request *request, const struct facts *facts, uint64_t *shown)
{
    return request_matches(request, facts->name, strlen(facts->name)) &&
           (*shown)++ < request->limit;
}

static const char *clock_name(const struct facts *facts)
{
    return facts->clock == CLOCK_KIND_TSC      ? "tsc"
           : facts->clock == CLOCK_KIND_CNTVCT ? "cntvct"
                                               : "monotonic";
}

static const char *sampler_name(const struct facts *facts)
{
    static const char *const names[] = {NULL, "perf", "perf-user", "timers", "refused"};
    return names[min_u64(facts->sampler, SAMPLER_REFUSED)];
}

static void put_settings_json(struct json *json, const struct facts *facts)
{
    char signal[VALUE_BYTES];
    value_signal_name((int)min_u64(facts->signal, 128), signal);
    json_string(json, "version", facts->version);
    json_string(json, "budget", units_budget(facts->budget_ppm).text);
    json_number(json, "memory_cap_bytes", facts->memory_cap_bytes);
    json_string(json, "signal", facts->signal_state == SIGNAL_ARMED ? signal : NULL);
    json_string(json, "clock", clock_name(facts));
    json_number(json, "sample", facts->sample_hz);
    json_string(json, "sampler", sampler_name(facts));
    json_string(json, "dump_dir", facts->dump_dir);
}

static void put_health_json(struct json *json, const struct profile *profile,
                            const struct facts *facts)
{
    char reason[128];
    struct health health;
#define PUT(field) json_number(json, #field, facts->field)
    PUT(cost_ppm);
    PUT(counting_ppm);
    PUT(scope_cost_ns);
    PUT(shed_names);
    PUT(disabled_names);
    PUT(functions_on);
    PUT(functions_resting);
    PUT(samples);
    PUT(stray_ends);
    PUT(unended);
    PUT(unended_spans);
    PUT(too_deep);
    PUT(folded_paths);
    PUT(folded_names);
    PUT(dumps);
    PUT(missing_processes);
#undef PUT
    json_string(json, "dump_path", facts->dump_path[0] ? facts->dump_path : NULL);
    json_string(json, "dump_error",
                facts->dump_errno
                    ? strerror_r((int)min_u64(facts->dump_errno, 4095), reason, sizeof reason)
                    : NULL);
    json_number_or_null(json, "exit_signal", facts->exit_signal, facts->exit_signal);
    health_check(profile, facts, &health);
    json_open(json, "warnings", '[');
    for (uint32_t i = 0; i < health.count; i++)
        json_notice(json, NULL, health.warnings[i].code, health.warnings[i].text);
    json_close(json, ']');
}

int ps_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    uint64_t shown = 0;
    json_open(json, "processes", '[');
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct facts *facts = &profile->processes.at[i];
        if (!is_shown(request, facts, &shown))
            continue;
        json_open(json, NULL, '{');
        json_number_or_null(json, "pid", facts->pid, facts->pid);
        json_string(json, "name", facts->name);
        json_string(json, "state", heading_state(facts));
        json_number(json, "threads", facts->threads);
        json_number(json, "memory_bytes", facts->memory_bytes);
        json_number(json, "uid", facts->uid);
        json_number(json, "processes", facts->processes);
        json_time(json, "started", facts->started_unix_ns);
        json_time(json, "time", facts->taken_unix_ns);
        put_settings_json(json, facts);
        put_health_json(json, profile, facts);
        json_close(json, '}');
    }
    json_close(json, ']');
    return 0;
}

static void add_row(struct grid *grid, const struct facts *facts)
{
    static const enum tone tones[] = {TONE_PLAIN, TONE_WARNING, TONE_FAINT, TONE_ALARM};
    char pid[24] = "-", signal[VALUE_BYTES], state[48];
    bool runs = facts->state < PROCESS_EXITED, is_one = facts->memory_cap_bytes != 0;
    if (facts->pid)
        snprintf(pid, sizeof pid, "%" PRIu64, facts->pid);
    snprintf(state, sizeof state, "%s ended", units_count(facts->processes).text);
    value_signal_name((int)min_u64(facts->signal, 128), signal);

    grid->tone = tones[facts->state];
    grid_add(grid, pid);
    grid_add(grid, facts->name);
    grid_add(grid, is_one || runs ? heading_state(facts) : state);
    grid_add(grid, is_one
                       ? units_time(excess_u64(facts->taken_unix_ns, facts->started_unix_ns)).text
                       : "-");
    grid_add(grid,
             is_one && facts->state != PROCESS_EXITED ? units_count(facts->threads).text : "-");
    grid_add(grid, is_one ? units_bytes(facts->memory_bytes).text : "-");
    grid_add(grid, is_one ? units_budget(facts->budget_ppm).text : "-");
    grid_add(grid, is_one && runs ? units_share(facts->cost_ppm, BUDGET_ALL_PPM).text : "-");
    grid_add(grid, !is_one || !runs ? "-" : facts->signal_state == SIGNAL_TAKEN ? "taken" : signal);
    grid_add(grid, is_one ? clock_name(facts) : "-");
}

/* Each text once, with the processes that it is about. */
struct notes {
    ARRAY(struct note {
        char *text;
        enum tone tone;
        const struct facts *first;
        uint64_t others;
    }) list;
    struct lookup lookup;
    const struct facts *facts; /* of the process that is being looked at */
    bool lacks_memory;
};

static PRINTF_LIKE(3, 4) void note(struct notes *notes, enum tone tone, const char *format, ...)
{
    char text[2 * FACT_PATH_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *name = notes->facts->name;
    uint32_t hash = lookup_hash(text, strlen(text), lookup_hash(name, strlen(name), 0)), step = 0;
    for (uint32_t at; (at = lookup_next(&notes->lookup, hash, &step)) < notes->list.count;) {
        struct note *same = &notes->list.at[at];
        if (strcmp(same->text, text) == 0 && strcmp(same->first->name, name) == 0) {
            same->others++;
            return;
        }
    }
    struct note fresh = {strdup(text), tone, notes->facts};
    if (fresh.text && array_add(&notes->list)) {
        notes->list.at[notes->list.count - 1] = fresh;
        notes->lacks_memory |= !lookup_add(&notes->lookup, hash, notes->list.count - 1);
    } else {
        free(fresh.text);
        notes->lacks_memory = true;
    }
}

static void take_notes(struct notes *notes, const struct profile *profile,
                       const struct facts *facts)
{
    struct health health;
    health_check(profile, facts, &health);
    notes->facts = facts;
    for (uint32_t i = 0; i < health.count; i++)
        note(notes, TONE_WARNING, "%s", health.warnings[i].text);
    if (facts->state >= PROCESS_EXITED)
        return;
    if (facts->sample_hz && facts->sampler && facts->sampler < SAMPLER_REFUSED)
        note(notes, TONE_FAINT, "Sampling at %" PRIu64 " Hz with %s.", facts->sample_hz,
             facts->sampler == SAMPLER_TIMERS ? "CPU timers, since perf events were refused"
             : facts->sampler == SAMPLER_PERF ? "perf events"
                                              : "perf events, outside the kernel only");
    if (facts->functions_on)
        note(notes, TONE_FAINT, "Functions switched on: %s, of which %s take turns.",
             units_count(facts->functions_on).text, units_count(facts->functions_resting).text);
    if (facts->shed_names)
        note(notes, TONE_FAINT, "To hold the budget, %s scope%s timed only now and then, %s.",
             units_count(facts->shed_names).text, facts->shed_names == 1 ? " is" : "s are",
             facts->tick_ns ? "so times are estimates" : "and times cover timed calls only");
    if (facts->disabled_names)
        note(notes, TONE_FAINT, "%s scope%s disabled.", units_count(facts->disabled_names).text,
             facts->disabled_names == 1 ? " is" : "s are");
}

static int put_notes(struct notes *notes, const struct screen *screen)
{
    sink_puts(screen->sink, notes->list.count ? "\n" : "");
    for (uint32_t i = 0; i < notes->list.count; i++) {
        const struct note *said = &notes->list.at[i];
        if (said->others)
            screen_say(screen, said->tone, "%" PRIu64 " and %s more of %s: %s", said->first->pid,
                       units_count(said->others).text, said->first->name, said->text);
        else if (said->first->pid)
            screen_say(screen, said->tone, "%" PRIu64 ": %s", said->first->pid, said->text);
        else
            screen_say(screen, said->tone, "%s: %s", said->first->name, said->text);
        free(said->text);
    }
    free(notes->list.at);
    free(notes->lookup.entries);
    return notes->lacks_memory ? -ENOMEM : 0;
}

int ps_put_text(struct profile *profile, const struct request *request, const struct screen *screen)
{
    static const struct grid_column columns[] = {
        {"PID"},
        {"NAME", true},
        {"STATE", true},
        {"UP", .spare = 4},
        {"THREADS", .spare = 3},
        {"MEMORY", .spare = 2},
        {"BUDGET", .spare = 1},
        {"COST", .spare = 1},
        {"SIGNAL", true, .spare = 1},
        {"CLOCK", true, .spare = 5},
    };
    struct grid grid = {columns, COUNT_OF(columns)};
    uint64_t shown = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (is_shown(request, &profile->processes.at[i], &shown))
            add_row(&grid, &profile->processes.at[i]);
    }
    if (!profile->processes.count)
        heading_put(screen, profile);
    else if (!shown)
        screen_say(screen, TONE_PLAIN, "No process matches.");
    int error = grid_finish(&grid, screen);
    struct notes notes = {0};
    shown = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (is_shown(request, &profile->processes.at[i], &shown))
            take_notes(&notes, profile, &profile->processes.at[i]);
    }
    int notes_error = put_notes(&notes, screen);
    return error ? error : notes_error;
}
