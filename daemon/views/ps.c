/* The processes, their settings and their health. */
#include "core/value.h"
#include "views/heading.h"
#include "views/health.h"
#include "views/units.h"
#include "views/views.h"

#include <inttypes.h>
#include <stdio.h>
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

static void put_notes(const struct screen *screen, const struct profile *profile,
                      const struct facts *facts, bool *is_first)
{
    struct health health;
    health_check(profile, facts, &health);
    bool runs = facts->state < PROCESS_EXITED;
    if (*is_first && (health.count || (runs && facts->shed_names + facts->disabled_names +
                                                   facts->sample_hz + facts->functions_on))) {
        sink_puts(screen->sink, "\n");
        *is_first = false;
    }
    for (uint32_t i = 0; i < health.count; i++)
        screen_say(screen, TONE_WARNING, "%" PRIu64 ": %s", facts->pid, health.warnings[i].text);
    if (runs && facts->sample_hz && facts->sampler && facts->sampler < SAMPLER_REFUSED)
        screen_say(screen, TONE_FAINT, "%" PRIu64 ": Sampling at %" PRIu64 " Hz with %s.",
                   facts->pid, facts->sample_hz,
                   facts->sampler == SAMPLER_TIMERS ? "CPU timers, since perf events were refused"
                   : facts->sampler == SAMPLER_PERF ? "perf events"
                                                    : "perf events, outside the kernel only");
    if (runs && facts->functions_on)
        screen_say(screen, TONE_FAINT,
                   "%" PRIu64 ": Functions switched on: %s, of which %s take turns.", facts->pid,
                   units_count(facts->functions_on).text,
                   units_count(facts->functions_resting).text);
    if (runs && facts->shed_names)
        screen_say(screen, TONE_FAINT,
                   "%" PRIu64 ": To hold the budget, %s scope%s timed only now and then, %s.",
                   facts->pid, units_count(facts->shed_names).text,
                   facts->shed_names == 1 ? " is" : "s are",
                   facts->tick_ns ? "so times are estimates" : "and times cover timed calls only");
    if (runs && facts->disabled_names)
        screen_say(screen, TONE_FAINT, "%" PRIu64 ": %s scope%s disabled.", facts->pid,
                   units_count(facts->disabled_names).text,
                   facts->disabled_names == 1 ? " is" : "s are");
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
    bool is_first = true;
    shown = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (is_shown(request, &profile->processes.at[i], &shown))
            put_notes(screen, profile, &profile->processes.at[i], &is_first);
    }
    return error;
}
