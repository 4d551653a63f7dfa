#include "runtime/collector/apply_settings.h"

#include "runtime/collector/crash_note.h"
#include "runtime/collector/dump_signal.h"
#include "runtime/heap/heap_profile.h"
#include "runtime/instrument/function_samples.h"
#include "runtime/process/os.h"
#include "runtime/process/session.h"
#include "runtime/process/settings.h"
#include "runtime/process/signal_stack.h"
#include "runtime/sampling/own_sampler.h"

#include <stdio.h>
#include <unistd.h>

void apply_identity(struct segment *segment, bool forked)
{
    struct process_info *info = &segment->header->info;
    info->pid = (uint64_t)getpid();
    info->forked = forked;
    info->started_unix_ns = clock_ns(CLOCK_REALTIME);
    /* Processes that start in one nanosecond differ in their ids or their addresses. */
    info->instance = (info->started_unix_ns ^ info->pid << 40 ^ (uintptr_t)segment->base << 8) *
                     UINT64_C(0x9e3779b97f4a7c15);
    snprintf(info->version, sizeof info->version, "%s", RINGPROF_RELEASE);
}

static enum clock_kind best_clock(void)
{
#if defined(__x86_64__)
    /* Kept across a chroot and a fork, where the file may be out of reach. */
    static bool has_tsc;
    char source[32];
    if (proc_read_text("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                       sizeof source))
        has_tsc = strcmp(source, "tsc") == 0;
    return has_tsc ? CLOCK_KIND_TSC : CLOCK_KIND_MONOTONIC;
#elif defined(__aarch64__)
    return CLOCK_KIND_CNTVCT;
#else
    return CLOCK_KIND_MONOTONIC;
#endif
}

void apply_clock(struct segment *segment)
{
    struct session *session = session_get();
    enum clock_kind clock = settings.hardware_clock ? best_clock() : CLOCK_KIND_MONOTONIC;
    uint32_t hardware = clock != CLOCK_KIND_MONOTONIC;
    segment->header->info.clock = clock;
    if (hardware == load_relaxed(&session->hardware_clock))
        return;
    store_relaxed(&session->hardware_clock, hardware);
    session_reset_writers();
}

void apply_settings(struct segment *segment)
{
    struct process_info *info = &segment->header->info;
    memcpy(info->name, settings.name, sizeof info->name);
    snprintf(info->dump_dir, sizeof info->dump_dir, "%.*s", INFO_PATH_BYTES - 1, settings.dump_dir);
    info->budget_ppm = settings.budget_ppm;
    info->signal = (uint64_t)settings.signal;
    store_relaxed(&session_get()->exact, settings.budget_ppm == BUDGET_EXACT);
    if (settings.catches_crashes || own_sampler_may_need_timers())
        signal_stack_begin();
    dump_signal_arm(settings.signal);
    crash_note_follow_setting(segment);
    apply_clock(segment);
    apply_refresh(segment);
}

void apply_refresh(struct segment *segment)
{
    struct header *header = segment->header;
    header->info.uid = geteuid();
    header->info.resident_bytes = proc_resident_bytes(0);
    header->info.collector_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    header->info.signal_state = dump_signal_state();
    apply_wall_clock(segment);
}

void apply_wall_clock(struct segment *segment)
{
    struct header *header = segment->header;
    uint64_t offset_ns = clock_unix_offset_ns(), step_ns = offset_ns - header->unix_offset_ns;
    if (header->unix_offset_ns && !clock_is_step(step_ns))
        return;
    header->info.started_unix_ns += header->unix_offset_ns ? step_ns : 0;
    header->unix_offset_ns = offset_ns;
}

uint64_t apply_sampling(struct segment *segment, uint64_t now_ns)
{
    uint32_t hz = function_samples_hz(segment);
    segment->header->info.sample_hz = hz;
    return min_u64(own_sampler_review(segment, hz, now_ns),
                   heap_profile_review(segment, true, now_ns));
}
