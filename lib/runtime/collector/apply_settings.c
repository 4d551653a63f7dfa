#include "runtime/collector/apply_settings.h"

#include "runtime/collector/dump_signal.h"
#include "runtime/process/os.h"
#include "runtime/process/session.h"
#include "runtime/process/settings.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void status_introduce(struct segment *segment, bool forked)
{
    struct facts *facts = &segment->header->facts;
    facts->pid = (uint64_t)getpid();
    facts->forked = forked;
    facts->started_unix_ns = clock_ns(CLOCK_REALTIME);
    /* Processes that start in one nanosecond differ in their ids or their addresses. */
    facts->instance = (facts->started_unix_ns ^ facts->pid << 40 ^ (uintptr_t)segment->base << 8) *
                      UINT64_C(0x9e3779b97f4a7c15);
    snprintf(facts->version, sizeof facts->version, "%s", RINGPROF_RELEASE);
}

static enum clock_kind best_clock(void)
{
#if defined(__x86_64__)
    /* Kept across a chroot and a fork, where the file may be out of reach. */
    static bool has_tsc;
    char source[32];
    if (os_read_text("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                     sizeof source))
        has_tsc = strcmp(source, "tsc") == 0;
    return has_tsc ? CLOCK_KIND_TSC : CLOCK_KIND_MONOTONIC;
#elif defined(__aarch64__)
    return CLOCK_KIND_CNTVCT;
#else
    return CLOCK_KIND_MONOTONIC;
#endif
}

void status_check_clock(struct segment *segment)
{
    struct session *session = session_get();
    enum clock_kind clock = settings.hardware_clock ? best_clock() : CLOCK_KIND_MONOTONIC;
    uint32_t hardware = clock != CLOCK_KIND_MONOTONIC;
    segment->header->facts.clock = clock;
    if (hardware == load_relaxed(&session->hardware_clock))
        return;
    store_relaxed(&session->hardware_clock, hardware);
    session_recall_writers();
}

void status_apply_settings(struct segment *segment)
{
    struct facts *facts = &segment->header->facts;
    memcpy(facts->name, settings.name, sizeof facts->name);
    snprintf(facts->dump_dir, sizeof facts->dump_dir, "%.*s", FACT_PATH_BYTES - 1,
             settings.dump_dir);
    facts->budget_ppm = settings.budget_ppm;
    facts->sample_hz = settings.sample_hz;
    facts->signal = (uint64_t)settings.signal;
    store_relaxed(&session_get()->exact, settings.budget_ppm == BUDGET_EXACT);
    trigger_arm(settings.signal);
    status_check_clock(segment);
    status_refresh(segment);
}

void status_refresh(struct segment *segment)
{
    struct header *header = segment->header;
    header->facts.uid = geteuid();
    header->facts.signal_state = trigger_state();
    /* The start moves with the wall clock, so that the process keeps its age. */
    uint64_t offset_ns = clock_unix_offset_ns(), step_ns = offset_ns - header->unix_offset_ns;
    if (header->unix_offset_ns && !clock_is_step(step_ns))
        return;
    header->facts.started_unix_ns += header->unix_offset_ns ? step_ns : 0;
    header->unix_offset_ns = offset_ns;
}
