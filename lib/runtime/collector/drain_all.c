#include "runtime/collector/drain_all.h"

#include "core/aggregate/drain_slow.h"
#include "core/aggregate/invariants.h"
#include "core/aggregate/span_stats.h"
#include "core/aggregate/thread_exit.h"
#include "core/shm/ring.h"
#include "core/util/print.h"
#include "runtime/budget/controller.h"
#include "runtime/heap/heap_profile.h"
#include "runtime/process/os.h"
#include "runtime/process/session.h"
#include "runtime/record/fiber.h"
#include "runtime/sampling/own_sampler.h"

#include <stdio.h>

#define FEW_THREADS 64
#define TID_BUCKETS 4096

static struct clock_pair read_clocks(struct segment *segment)
{
    struct clock_pair now = clock_pair_now(load_relaxed(&session_get()->hardware_clock));
    clock_rate_update(&segment->header->rate, now);
    return now;
}

static struct clock_pair drain_one(struct segment *segment, struct slot *slot,
                                   struct clock_pair before)
{
    uint32_t head = ring_head(segment, slot);
    struct clock_pair after = head == ring_tail(slot) ? before : read_clocks(segment);
    struct drain drain = drain_begin(segment, slot, head, after);
    own_sampler_join(&drain);
    drain_finish(&drain, before);
#ifdef RINGPROF_CHECKS
    const char *broken = invariants_broken(segment, slot);
    if (broken) {
        print_complaint("ringprof: broken invariant", broken);
        __builtin_trap();
    }
#endif
    frames_end_unpatched(segment, slot);
    return after;
}

struct clock_pair drain_all(struct segment *segment)
{
    uint32_t queued = ring_begin_pass(segment);
    struct clock_pair start = read_clocks(segment), now = start;
    EACH_LIVE_SLOT (slot, segment)
        now = drain_one(segment, slot, now);
    own_sampler_take_rest(start.ns);
    heap_profile_take(segment);
    ring_end_pass(segment, queued);
    drain_end_pass(segment, start.ns);
    return now;
}

static void retire(struct segment *segment, struct slot *slot)
{
    /* A thread that left from a signal handler may have left its guard set. */
    struct writer *writer = &session_get()->writers[slot->index];
    drain_one(segment, slot, slot->drained);
    budget_note_thread(segment, slot);
    store_relaxed(&writer->abi.state, 0);
    bool is_fiber = slot->is_fiber;
    if (thread_exit_merge(segment, slot) && is_fiber)
        sub_seq_cst(&segment->header->fiber_slots, 1);
}

void drain_all_reap(struct segment *segment)
{
    bool has_drained = false;
    fiber_end_spares(segment);
    uint32_t by_tid[TID_BUCKETS] = {0};
    EACH_LIVE_SLOT (slot, segment) {
        if (slot->is_fiber ? fiber_is_gone(slot) : !os_thread_exists(slot->tid)) {
            /* While they are all there, so that each can show in the others' slow calls. */
            if (!has_drained)
                drain_all(segment);
            has_drained = true;
            retire(segment, slot);
            continue;
        }
        if (slot->is_fiber)
            continue;
        /* Of two slots with one id, the older belongs to a thread that is gone. */
        uint32_t *bucket = &by_tid[slot->tid % TID_BUCKETS];
        struct slot *other = slot_at(segment, *bucket), *younger = slot;
        if (other && other->tid == slot->tid) {
            younger = (int32_t)(slot->serial - other->serial) > 0 ? slot : other;
            retire(segment, younger == slot ? other : slot);
        }
        *bucket = segment_offset(segment, younger);
    }
}

void drain_all_rename(struct segment *segment)
{
    bool are_few = load_relaxed(&segment->header->slot_count) <= FEW_THREADS;
    EACH_LIVE_SLOT (slot, segment) {
        if (load_relaxed(&slot->label[0]) || (!are_few && slot->named_at == ring_tail(slot)))
            continue;
        char path[64], name[sizeof slot->kernel_name + 1] = "";
        snprintf(path, sizeof path, "/proc/self/task/%u/comm", slot->tid);
        if (proc_read_text(path, name, sizeof name))
            copy_shared(slot->kernel_name, name, sizeof slot->kernel_name);
        slot->named_at = ring_tail(slot);
    }
}

void drain_all_close_calls(struct segment *segment, uint64_t stopped_ns)
{
    drain_all(segment);
    EACH_LIVE_SLOT (slot, segment)
        frames_close(segment, slot, stopped_ns);
    span_stats_give_up_all(segment);
}
