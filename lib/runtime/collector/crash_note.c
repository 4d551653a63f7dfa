#include "runtime/collector/crash_note.h"

#include "core/sampler/look.h"
#include "core/shm/cell_string.h"
#include "runtime/collector/daemon_connection.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/process/settings.h"
#include "runtime/sampling/own_sampler.h"

#include <signal.h>

/* A thread that has been out of the host's handler for so long has survived. */
#define SURVIVED_NS (100 * NS_PER_MS)
/* And where that cannot be seen, one whose host has lived for so long. */
#define OUTLIVED_NS (10 * NS_PER_S)
/* Of crashes that the host may survive. */
#define MOST_DUMPS 3

static uint64_t handled_ns; /* when the thread was last known to be in the handler */
static uint32_t dumps;

static void drop(struct segment *segment)
{
    struct header *header = segment->header;
    uint32_t stack = header->crash_stack;
    if (header->info.crash_signal)
        dump_take_back_crash();
    header->info.crash_signal = header->crash_stack = 0;
    cell_string_free(segment, stack);
}

bool crash_note_is_due(void)
{
    return crash_signal_phase(&(const struct crash *){0}) == CRASH_TOLD;
}

/* Gives the registers as they were at the call, if that has gone to where there is no code. A bad
 * return faults alike, but on x86-64 leaves the sp aligned, and on arm64 itself as the caller. */
static bool undo_wild_call(const struct target *target, const struct crash *crash,
                           struct registers *registers)
{
    uint64_t *of = registers->of;
    *registers = crash->registers;
    if ((crash->signal != SIGSEGV && crash->signal != SIGBUS) || crash->address != of[REGISTER_PC])
        return false;
#if defined(__x86_64__)
    if (of[REGISTER_SP] % 16 == 0 || !target_may_peek(target) ||
        proc_peek(0, &of[REGISTER_RETURN], of[REGISTER_SP], sizeof *of) != sizeof *of)
        return false;
    of[REGISTER_SP] += sizeof *of;
#else
    (void)target;
#endif
    of[REGISTER_PC] = of[REGISTER_RETURN] - 1;
    return true;
}

static void look_at_crash(struct sampler *sampler, const struct crash *crash,
                          struct thread_stack *stack)
{
    struct registers at_call;
    uint64_t keys[MOST_KEPT_FRAMES + 1];
    stack->count = 0;
    if (undo_wild_call(&sampler->target, crash, &at_call))
        look_at_interrupted(sampler, crash->tid, &at_call, stack);
    /* A word that leads to no further caller may have been any pointer. */
    if (stack->count < 2) {
        look_at_interrupted(sampler, crash->tid, &crash->registers, stack);
        return;
    }
    memcpy(keys, stack->frames, stack->count * sizeof *keys);
    keys[stack->count] = sample_key(SAMPLE_NODE_FRAME, NAME_OTHER, 0);
    thread_stack_set_frames(stack, keys, (uint32_t)stack->count + 1);
}

void crash_note(struct dump dump)
{
    struct segment *segment = dump.segment;
    struct process_info *info = &segment->header->info;
    struct sampler *sampler = own_sampler_for_looks(segment, false);
    struct thread_stack stack;
    const struct crash *crash;
    crash_signal_phase(&crash);
    drop(segment);
    info->crash_tid = crash->tid;
    info->crash_address = crash->address;
    info->crash_signal = crash->signal;
    if (look_prepare(sampler)) {
        look_at_crash(sampler, crash, &stack);
        segment->header->crash_stack = thread_stack_put(segment, &stack);
    }
    bool has_daemon = daemon_connection_hand_over_modules(segment);
    if ((settings.output[0] || !has_daemon) && (crash->is_fatal || dumps++ < MOST_DUMPS))
        dump_at_crash(dump);
    handled_ns = clock_ns(CLOCK_MONOTONIC);
    crash_signal_advance(CRASH_TOLD, CRASH_NOTED);
}

void crash_note_forget(struct segment *segment)
{
    const struct crash *crash;
    enum crash_phase phase = crash_signal_phase(&crash);
    if (phase != CRASH_SURVIVED && (phase != CRASH_NOTED || crash->is_fatal))
        return;
    drop(segment);
    crash_signal_advance(phase, CRASH_NONE);
}

uint64_t crash_note_review(struct segment *segment, uint64_t now_ns)
{
    const struct crash *crash;
    enum crash_phase phase = crash_signal_phase(&crash);
    if (phase != CRASH_NOTED && phase != CRASH_SURVIVED)
        return UINT64_MAX;
    if (proc_thread_status(crash->tid, "SigBlk", 16, 0) >> (crash->signal - 1) & 1 &&
        now_ns < crash->ns + OUTLIVED_NS)
        handled_ns = now_ns;
    if (phase == CRASH_SURVIVED ||
        now_ns >= handled_ns + (crash->is_unblocked ? OUTLIVED_NS : SURVIVED_NS))
        crash_note_forget(segment);
    return now_ns + SURVIVED_NS / 4;
}

void crash_note_follow_setting(struct segment *segment)
{
    /* The trial of a filter comes now, and not in a process that is falling apart. */
    if (settings.catches_crashes)
        seccomp_allows(SECCOMP_PEEK);
    if (settings.catches_crashes || segment->header->info.catches_crashes)
        crash_signal_arm(settings.catches_crashes);
    segment->header->info.catches_crashes = settings.catches_crashes;
}
