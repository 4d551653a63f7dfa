#include "runtime/collector/crash_note.h"

#include "core/sampler/look.h"
#include "core/shm/cell_string.h"
#include "runtime/collector/daemon_connection.h"
#include "runtime/process/seccomp.h"
#include "runtime/process/settings.h"
#include "runtime/process/signal_stack.h"
#include "runtime/sampling/own_sampler.h"

/* A host's own handler may take a while to end it. One that lives on pays for one crash in so long.
 */
#define SURVIVED_NS (10 * NS_PER_S)
#define MOST_DUMPS 3

static uint64_t noted_ns;
static uint32_t dumps;

static void drop(struct segment *segment)
{
    struct header *header = segment->header;
    uint32_t stack = header->crash_stack;
    header->info.crash_signal = header->crash_stack = 0;
    cell_string_free(segment, stack);
}

void crash_note(struct dump dump, const struct crash *crash)
{
    struct segment *segment = dump.segment;
    struct process_info *info = &segment->header->info;
    struct sampler *sampler = own_sampler_for_looks(segment, false);
    struct thread_stack stack;
    drop(segment);
    noted_ns = dump.now_ns;
    info->crash_tid = crash->tid;
    info->crash_address = crash->address;
    info->crash_signal = crash->signal;
    if (look_prepare(sampler)) {
        look_at_interrupted(sampler, crash->tid, &crash->registers, &stack);
        segment->header->crash_stack = thread_stack_put(segment, &stack);
    }
    bool has_daemon = daemon_connection_hand_over_modules(segment);
    if (dumps < MOST_DUMPS && (settings.output[0] || !has_daemon)) {
        dumps++;
        dump_at_crash(dump);
    }
    crash_signal_release();
}

void crash_note_forget(struct segment *segment)
{
    drop(segment);
    crash_signal_forget();
}

void crash_note_review(struct segment *segment)
{
    struct header *header = segment->header;
    if (header->info.crash_signal && clock_ns(CLOCK_MONOTONIC) > noted_ns + SURVIVED_NS)
        crash_note_forget(segment);
    /* The trial of a filter comes now, and not in a process that is falling apart. */
    if (settings.catches_crashes)
        seccomp_allows(SECCOMP_PEEK);
    header->info.catches_crashes = settings.catches_crashes;
    signal_stack_switch(settings.catches_crashes);
    crash_signal_arm(settings.catches_crashes);
}
