#include "views/health.h"

#include "core/format/parse_value.h"
#include "text/gaps.h"
#include "text/units.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

static PRINTF_LIKE(3, 4) void warn(struct health *health, const char *code, const char *format, ...)
{
    struct warning *warning = &health->warnings[health->count++];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning->text, sizeof warning->text, format, arguments);
    va_end(arguments);
    warning->code = code;
    warning->is_grave = false;
}

static void check_reach(const struct process_info *info, struct health *health)
{
    char signal[WORD_BYTES], reason[128];
    signal_name((int)min_u64(info->exit_signal, 128), signal);
    bool has_file = info->dump_path[0] && !info->dump_errno;
    if (info->state == PROCESS_DIED)
        warn(health, "died", "It died%s%s. `now` and `recent` show its last moments%s%s",
             info->exit_signal ? " of signal " : "", info->exit_signal ? signal : "",
             has_file ? ", which are kept in " : ".", has_file ? info->dump_path : "");
    if (info->refused)
        warn(health, "unsupported_version",
             "Its library is version %s, which the daemon cannot read. Upgrade the older one. This "
             "ringprof is version " RINGPROF_RELEASE ".",
             info->version);
    else if (info->missing_processes && info->state == PROCESS_STALE)
        warn(health, "turned_away",
             "The daemon has no room for it. Raise the daemon's limit on open files.");
    else if (info->missing_processes)
        warn(health, "missing_processes", GAPS_MISSING, units_count(info->missing_processes).text,
             info->missing_processes == 1 ? "" : "es");
    else if (info->state == PROCESS_STALE)
        warn(health, "stale", "It gave no consistent answer within a second.");
    if (info->dump_errno)
        warn(health, "dump_failed",
             "Cannot write %s: %s. Make that folder writable, or use `ringprof dump`.",
             info->dump_path,
             strerror_r((int)min_u64(info->dump_errno, 4095), reason, sizeof reason));
    signal_name((int)min_u64(info->signal, 128), signal);
    if (info->signal_state == SIGNAL_TAKEN && info->state == PROCESS_LIVE)
        warn(health, "signal_taken",
             "The program has taken %s, so that signal makes no dump. Choose another with "
             "RINGPROF_SIGNAL, or use `ringprof dump`.",
             signal);
    for (uint32_t i = 0; i < health->count; i++)
        health->warnings[i].is_grave = true;
}

static void check_running(const struct profile *profile, const struct process_info *info,
                          struct health *health)
{
    if (info->sample_hz && info->sampler != SAMPLER_REFUSED && info->unsampled_threads)
        warn(health, "unsampled_threads",
             "%s thread%s cannot be sampled, for want of memory that may be locked, or because "
             "they block SIGURG, have no alternate signal stack, or have seccomp filters of their "
             "own.",
             units_count(info->unsampled_threads).text, units_plural(info->unsampled_threads));
    if (info->unknown_code)
        warn(health, "unknown_code",
             "It has more mappings of code than there is room for, so some frames have no names. "
             "Raise RINGPROF_MEMORY.");
    if (info->clock == CLOCK_KIND_MONOTONIC && info->memory_cap_bytes && !info->is_attached)
        warn(health, "slow_clock",
             "It uses the slow clock, so a timed scope costs two to three times as much, and the "
             "budget times fewer. The fast one needs RINGPROF_CLOCK unset, and tsc as the kernel's "
             "clock source.");
    if (info->counting_ppm > info->budget_ppm)
        warn(health, "counting_over_budget",
             "Counting alone costs %s, over the budget of %s. Switch the hottest scopes off with "
             "`ringprof disable`.",
             units_share(info->counting_ppm, BUDGET_ALL_PPM).text,
             units_budget(info->budget_ppm).text);
    for (uint32_t i = 0; i < profile->processes.count && info->pid; i++) {
        const struct process_info *other = &profile->processes.at[i];
        if (other->pid != info->pid || other->instance == info->instance ||
            other->state >= PROCESS_EXITED)
            continue;
        if (info->is_attached || other->is_attached) {
            if (!info->sample_hz || !other->sample_hz)
                continue;
            warn(health, "sampled_twice",
                 "It is sampled twice, so its samples count double. End one `ringprof attach`.");
            break;
        }
        warn(health, "linked_twice",
             "It holds more than one copy of libringprof, each with trees of its own. Link the "
             "shared library everywhere.");
        break;
    }
}

const char *health_refusal(const struct process_info *info)
{
    if (!info->sample_hz || info->sampler != SAMPLER_REFUSED)
        return NULL;
    return info->refusal == REFUSAL_SIGNAL
               ? "It cannot be sampled: perf events are refused, and the program has taken SIGURG, "
                 "which timers need. Allow perf events."
           : info->refusal == REFUSAL_FILTER
               ? "It cannot be sampled: its seccomp filter forbids timers, and perf events are "
                 "refused too. Allow perf_event_open."
               : "It cannot be sampled: perf events are refused, and timers need /proc and a free "
                 "SIGURG.";
}

const char *health_why_no_samples(const struct profile *profile, uint32_t kind)
{
    bool is_sampled = false;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (health_refusal(&profile->processes.at[i]))
            return health_refusal(&profile->processes.at[i]);
        is_sampled |= profile->processes.at[i].sampler != SAMPLER_NONE;
    }
    return !is_sampled               ? "Start sampling with `ringprof set TARGET sample=99`."
           : kind == SAMPLE_KIND_CPU ? "Sampling is on, but they come only while a thread runs."
           : kind == SAMPLE_KIND_IDLE
               ? "Sampling is on, but no thread has been seen waiting for work."
               : "Sampling is on, but no thread has been seen blocked at its work.";
}

const char *health_look_refusal(const struct process_info *info)
{
    if (info->look_refusal == LOOK_FILTERED)
        return "The stacks of its blocked threads cannot be read. Its seccomp filter, or a "
               "security module, must allow process_vm_readv.";
    if (info->look_refusal == LOOK_UNTRIED)
        return "Its hung calls have no stacks, since its seccomp filter has not been tried. "
               "Sampling, RINGPROF_CRASH=on or one `ringprof now --stacks` tries it.";
    if (info->look_refusal != LOOK_NOT_PERMITTED)
        return NULL;
    return info->is_attached ? "Its threads may not be looked at. That takes root, CAP_SYS_PTRACE, "
                               "or its own user with kernel.yama.ptrace_scope at 0."
                             : "It may not look at its own threads, since it has changed its user "
                               "or made itself undumpable. Root may, with `ringprof now --stacks` "
                               "or `ringprof attach`; or it can call prctl(PR_SET_DUMPABLE, 1).";
}

const char *health_heap_obstacle(uint64_t hooks)
{
    return hooks == HEAP_HOOKS_MISSING
               ? "Its heap cannot be sampled, since it has no hooks on its allocator. Start it "
                 "with `ringprof run --heap`, or link it with `pkg-config ringprof-heap`."
           : hooks == HEAP_HOOKS_PASSED_OVER
               ? "Its malloc does not go through libringprof-heap: the program has one built in, "
                 "or an allocator is loaded first. Put libringprof-heap before that, or report the "
                 "blocks with ringprof_heap_alloc."
               : NULL;
}

const char *health_crash_advice(const struct process_info *info)
{
    uint64_t signal = info->exit_signal;
    if (info->state != PROCESS_DIED || info->crash_signal || info->is_attached ||
        (signal != SIGSEGV && signal != SIGBUS && signal != SIGILL && signal != SIGFPE &&
         signal != SIGABRT))
        return NULL;
    return info->catches_crashes
               ? "Where it crashed is not known. A thread without an alternate signal stack may "
                 "have "
                 "overflowed its own, or the program's handler took the place of ours."
               : "Where it crashed is not known. With RINGPROF_CRASH=on, this would have the "
                 "thread and its stack.";
}

static void check_counts(const struct process_info *info, struct health *health)
{
    if (info->samples_lost)
        warn(health, "samples_lost", GAPS_SAMPLES_LOST, units_count(info->samples_lost).text);
    if (info->stray_ends)
        warn(health, "stray_ends", "%s END%s had no BEGIN.", units_count(info->stray_ends).text,
             units_plural(info->stray_ends));
    if (info->unended)
        warn(health, "unended", "%s call%s never ended, through a missing END or a longjmp.",
             units_count(info->unended).text, units_plural(info->unended));
    if (info->unended_spans)
        warn(health, "unended_spans",
             "Too many spans were open, so the oldest %s count as untimed. End or cancel each, or "
             "raise RINGPROF_MEMORY.",
             units_count(info->unended_spans).text);
    if (info->too_deep)
        warn(health, "too_deep", "%s call%s went untimed, inside more than %d scopes or %d BEGINs.",
             units_count(info->too_deep).text, units_plural(info->too_deep), MAX_DEPTH, MAX_BEGUN);
    if (info->folded_paths || info->folded_names)
        warn(health, "memory_cap",
             "At the memory cap, new %s count under (other). Raise RINGPROF_MEMORY, or use fewer "
             "names.",
             info->folded_names ? "names" : "paths");
    if (info->ringless_calls)
        warn(health, "too_many_threads",
             "Some threads or fibers found no room for a ring, so their calls went untimed. Raise "
             "RINGPROF_MEMORY.");
}

void health_check(const struct profile *profile, const struct process_info *info,
                  struct health *health)
{
    health->count = 0;
    check_reach(info, health);
    if (info->heap_setting && health_heap_obstacle(info->heap_hooks))
        warn(health, "no_heap_hooks", "%s", health_heap_obstacle(info->heap_hooks));
    if (info->has_no_match)
        warn(health, "no_match", "%s",
             "RINGPROF_FUNCTIONS matches no function so far. Patterns other than * need symbols, "
             "and a function that was not inlined.");
    if (info->cannot_patch)
        warn(health, "cannot_patch", "%s",
             "Functions that were to be switched on are off: the system forbids it to patch its "
             "code, as systemd's MemoryDenyWriteExecute does.");
    if (health_crash_advice(info))
        warn(health, "crash_not_caught", "%s", health_crash_advice(info));
    if (health_refusal(info))
        warn(health, "sampling_refused", "%s", health_refusal(info));
    if (info->state < PROCESS_EXITED)
        check_running(profile, info, health);
    check_counts(info, health);
}
