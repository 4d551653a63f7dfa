/* The processes, their settings and their health. */
#include "core/format/parse_value.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/health.h"
#include "views/stack_parts.h"
#include "views/views.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* `now` has them all, and whole. */
#define CRASHES_IN_TEXT 3
#define CRASH_FRAMES 5

static bool is_shown(const struct request *request, const struct process_info *info,
                     uint64_t *shown)
{
    return request_matches(request, info->name, strlen(info->name)) && (*shown)++ < request->limit;
}

static const char *clock_name(const struct process_info *info)
{
    return info->clock == CLOCK_KIND_TSC      ? "tsc"
           : info->clock == CLOCK_KIND_CNTVCT ? "cntvct"
                                              : "monotonic";
}

static const char *sampler_name(const struct process_info *info)
{
    static const char *const names[] = {NULL, "perf", "perf-user", "timers", "refused"};
    return names[min_u64(info->sampler, SAMPLER_REFUSED)];
}

static void put_settings_json(struct json *json, const struct process_info *info)
{
    char signal[WORD_BYTES];
    signal_name((int)min_u64(info->signal, 128), signal);
    json_string(json, "version", info->version);
    json_string(json, "budget", units_budget(info->budget_ppm).text);
    json_number(json, "memory_cap_bytes", info->memory_cap_bytes);
    json_string(json, "signal", info->signal_state == SIGNAL_ARMED ? signal : NULL);
    json_string(json, "clock", clock_name(info));
    json_number(json, "sample", info->sample_hz);
    json_string(json, "sampler", sampler_name(info));
    json_number(json, "heap", info->heap_setting);
    json_bool(json, "heap_hooks", info->heap_hooks == HEAP_HOOKS_IN_EFFECT);
    json_string(json, "dump_dir", info->dump_dir);
}

static void put_health_json(struct json *json, const struct profile *profile,
                            const struct process_info *info)
{
    char reason[128];
    struct health health;
#define PUT(field) json_number(json, #field, info->field)
    PUT(cost_ppm);
    PUT(counting_ppm);
    PUT(scope_cost_ns);
    json_bool(json, "attached_from_outside", info->is_attached);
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
    json_string(json, "dump_path", info->dump_path[0] ? info->dump_path : NULL);
    json_string(json, "dump_error",
                info->dump_errno
                    ? strerror_r((int)min_u64(info->dump_errno, 4095), reason, sizeof reason)
                    : NULL);
    json_number_or_null(json, "exit_signal", info->exit_signal, info->exit_signal);
    health_check(profile, info, &health);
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
        const struct process_info *info = &profile->processes.at[i];
        if (!is_shown(request, info, &shown))
            continue;
        json_open(json, NULL, '{');
        json_number_or_null(json, "pid", info->pid, info->pid);
        json_string(json, "name", info->name);
        json_string(json, "state", heading_state(info));
        json_number(json, "threads", info->threads);
        json_number(json, "memory_bytes", info->memory_bytes);
        json_number_or_null(json, "resident_bytes", info->resident_bytes, info->resident_bytes);
        json_number(json, "uid", info->uid);
        json_number(json, "processes", info->processes);
        json_time(json, "started", info->started_unix_ns);
        json_time(json, "time", info->taken_unix_ns);
        put_settings_json(json, info);
        put_health_json(json, profile, info);
        crash_put_json(json, profile, i);
        json_close(json, '}');
    }
    json_close(json, ']');
    return 0;
}

static void add_row(struct grid *grid, const struct process_info *info)
{
    static const enum tone tones[] = {TONE_PLAIN, TONE_WARNING, TONE_FAINT, TONE_ALARM};
    char pid[24] = "-", signal[WORD_BYTES], state[48];
    bool runs = info->state < PROCESS_EXITED, is_one = info->memory_cap_bytes != 0;
    if (info->pid)
        snprintf(pid, sizeof pid, "%" PRIu64, info->pid);
    snprintf(state, sizeof state, "%s ended", units_count(info->processes).text);
    signal_name((int)min_u64(info->signal, 128), signal);

    grid->tone = tones[info->state];
    grid_add(grid, pid);
    grid_add(grid, info->name);
    grid_add(grid, is_one || runs ? heading_state(info) : state);
    grid_add(grid, is_one ? units_time(excess_u64(info->taken_unix_ns, info->started_unix_ns)).text
                          : "-");
    grid_add(grid, is_one && info->state != PROCESS_EXITED ? units_count(info->threads).text : "-");
    grid_add(grid, is_one && info->resident_bytes ? units_bytes(info->resident_bytes).text : "-");
    grid_add(grid, is_one ? units_bytes(info->memory_bytes).text : "-");
    grid_add(grid, is_one && !info->is_attached ? units_budget(info->budget_ppm).text : "-");
    grid_add(grid, is_one && runs ? units_share(info->cost_ppm, BUDGET_ALL_PPM).text : "-");
    grid_add(grid, !is_one || !runs ? "-" : info->signal_state == SIGNAL_TAKEN ? "taken" : signal);
    grid_add(grid, is_one ? clock_name(info) : "-");
}

/* Each text once, with the processes that it is about. */
struct notes {
    ARRAY(struct note {
        char *text;
        enum tone tone;
        const struct process_info *first;
        uint64_t others;
    }) list;
    struct hash_index lookup;
    const struct process_info *info; /* of the process that is being looked at */
    bool lacks_memory;
};

static PRINTF_LIKE(3, 4) void note(struct notes *notes, enum tone tone, const char *format, ...)
{
    char text[2 * INFO_PATH_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *name = notes->info->name;
    uint32_t hash = hash_index_hash(text, strlen(text), hash_index_hash(name, strlen(name), 0)),
             step = 0;
    for (uint32_t at; (at = hash_index_next(&notes->lookup, hash, &step)) < notes->list.count;) {
        struct note *same = &notes->list.at[at];
        if (strcmp(same->text, text) == 0 && strcmp(same->first->name, name) == 0) {
            same->others++;
            return;
        }
    }
    struct note fresh = {strdup(text), tone, notes->info};
    if (fresh.text && array_add(&notes->list)) {
        notes->list.at[notes->list.count - 1] = fresh;
        notes->lacks_memory |= !hash_index_add(&notes->lookup, hash, notes->list.count - 1);
    } else {
        free(fresh.text);
        notes->lacks_memory = true;
    }
}

static void take_notes(struct notes *notes, const struct profile *profile,
                       const struct process_info *info)
{
    struct health health;
    health_check(profile, info, &health);
    notes->info = info;
    for (uint32_t i = 0; i < health.count; i++)
        note(notes, TONE_WARNING, "%s", health.warnings[i].text);
    if (info->state >= PROCESS_EXITED)
        return;
    if (info->sample_hz && info->sampler && info->sampler < SAMPLER_REFUSED)
        note(notes, TONE_FAINT, "Sampling at %" PRIu64 " Hz with %s.", info->sample_hz,
             info->sampler == SAMPLER_TIMERS ? "CPU timers, since perf events were refused"
             : info->sampler == SAMPLER_PERF ? "perf events"
                                             : "perf events, outside the kernel only");
    if (info->heap_setting && info->heap_hooks == HEAP_HOOKS_IN_EFFECT)
        note(notes, TONE_FAINT, "Sampling its heap about every %s.",
             units_bytes(info->heap_interval).text);
    if (info->functions_on)
        note(notes, TONE_FAINT,
             "Functions switched on: %s, of which the budget has switched %s off again.",
             units_count(info->functions_on).text, units_count(info->functions_resting).text);
    if (info->shed_names)
        note(notes, TONE_FAINT, "To hold the budget, %s scope%s timed only now and then, %s.",
             units_count(info->shed_names).text, info->shed_names == 1 ? " is" : "s are",
             info->tick_ns ? "so times are estimates" : "and times cover timed calls only");
    if (info->disabled_names)
        note(notes, TONE_FAINT, "%s scope%s disabled.", units_count(info->disabled_names).text,
             info->disabled_names == 1 ? " is" : "s are");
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
        {"RESIDENT", .spare = 1},
        {"PROFILER", .spare = 2},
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
    shown = 0;
    for (uint32_t i = 0, crashes = 0; i < profile->processes.count && crashes < CRASHES_IN_TEXT;
         i++) {
        if (is_shown(request, &profile->processes.at[i], &shown) &&
            crash_is_known(&profile->processes.at[i]) && ++crashes)
            crash_put_text(screen, profile, i, CRASH_FRAMES);
    }
    return error ? error : notes_error;
}
