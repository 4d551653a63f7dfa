#include "core/aggregate/drain.h"

#include "core/aggregate/drain_fast.h"
#include "core/aggregate/drain_slow.h"
#include "core/aggregate/span_stats.h"
#include "core/shm/ring.h"
#include "core/slowlog/other_threads.h"
#include "core/slowlog/recent_calls.h"
#include "core/slowlog/slow_calls.h"

/* The quick loop stores the clock only when it is done, and an untimed call would begin too early.
 */
static void recover_clock(const struct segment *segment, struct slot *slot)
{
    const struct record *last = segment_at(segment, ring_tail(slot) - (uint32_t)sizeof *last);
    if (!slot->leaf.quick_from || slot->leaf.quick_from == ring_tail(slot) ||
        last->ticks < slot->drained.ticks)
        return;
    uint64_t rate = last->ticks & CLOCK_TICKS_ARE_NS ? CLOCK_RATE_ONE : segment->header->rate.rate;
    net_clock_advance(&slot->clock,
                      slot->drained.ns + clock_scale(last->ticks - slot->drained.ticks, rate), 0);
}

void drain_recover(struct segment *segment, struct slot *slot)
{
    recover_clock(segment, slot);
    if (slot->leaf.commit != slot->commit)
        return;
    struct node *node = segment_node(segment, slot->leaf.node);
    node->calls = slot->leaf.calls_before;
    node->timed_ns = slot->leaf.timed_before_ns;
}

/* The quick loop takes a while to set up. */
static bool is_plain(const struct segment *segment, const struct slot *slot, uint64_t word)
{
    return word == slot_frames(segment, slot)[slot_depth(slot)].quick_exit ||
           (word & WORD_KIND_MASK & ~WORD_MANUAL) == WORD_ENTER;
}

static uint64_t record_ns(const struct slot *slot, const struct clock_window *window,
                          const struct record *record)
{
    if ((record->word & (WORD_KIND_MASK | PAUSE_IS_BELATED)) != (WORD_PAUSE | PAUSE_IS_BELATED))
        return clock_window_ns(window, record->ticks);
    uint64_t ns = record->ticks & CLOCK_TICKS_ARE_NS
                      ? min_u64(record->ticks & ~CLOCK_TICKS_ARE_NS, window->to.ns)
                  : record->ticks < window->from.ticks && window->even
                      ? excess_u64(window->from.ns,
                                   clock_scale(window->from.ticks - record->ticks, window->rate))
                      : clock_window_ns(window, record->ticks);
    return max_u64(ns, net_clock_last_ns(slot->clock));
}

static void apply_until(struct segment *segment, struct slot *slot,
                        const struct clock_window *window, uint32_t end)
{
    for (;;) {
        uint32_t tail = ring_tail(slot);
        if (end <= tail || end - tail > BLOCK_BYTES || end - tail < sizeof(struct record) ||
            !segment_spend(segment, 8))
            return;
        const struct record *next = segment_at(segment, tail);
        if (is_plain(segment, slot, next->word))
            drain_fast(segment, slot, window, end);
        if (ring_tail(slot) != tail)
            continue;
        drain_slow(segment, slot, *next, record_ns(slot, window, next));
    }
}

/* A writer that has used up its reserve leaves the last exit beside the ring. It holds only while
 * the head has not moved, since the writer clears it before it records again. */
static void apply_dropped(struct segment *segment, struct slot *slot, uint32_t head)
{
    /* order(dropped): acquire, so that an exit dropped later shows as a head that has moved. */
    uint64_t dropped = load_acquire(&slot->dropped);
    if (dropped && ring_head(segment, slot) == head)
        frames_drop(segment, slot, dropped);
}

struct drain drain_begin(struct segment *segment, struct slot *slot, uint32_t head,
                         struct clock_pair after)
{
    struct drain drain = {segment, slot, head, {.to = after}};
    if (ring_tail(slot) != head) {
        drain.window = clock_window_between(slot->drained, after, segment->header->rate.rate);
        store_relaxed(&segment->header->draining, segment_offset(segment, slot));
        segment_note_progress(segment);
        recent_rotate(segment, slot);
    }
    if (ring_tail(slot) != head && !slot->events) {
        slot->event_count = slot->events_noted = slot->sifted = 0;
        slot->events = segment_take_blocks(segment, 1, NEED_THREAD);
    }
    drain.events_before = slot->event_count;
    return drain;
}

/* The position of the first record from the tail up to `end` that was made after `ns`. */
static uint32_t first_after(const struct drain *drain, uint32_t end, uint64_t ns)
{
    uint32_t low = ring_tail(drain->slot) / sizeof(struct record),
             high = end / sizeof(struct record);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        const struct record *record = segment_at(drain->segment, middle * sizeof(struct record));
        if (clock_window_ns(&drain->window, record->ticks) <= ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low * sizeof(struct record);
}

void drain_to(struct drain *drain, uint64_t ns)
{
    struct segment *segment = drain->segment;
    struct slot *slot = drain->slot;
    while (segment_spend(segment, 8)) {
        uint32_t chunk = ring_chunk_of(ring_tail(slot));
        const struct block_link *link = segment_link(segment, chunk);
        bool is_last = chunk == ring_chunk_of(drain->head);
        uint32_t end = is_last ? drain->head : load_relaxed(&link->end);
        uint32_t stop = ns == UINT64_MAX ? end : first_after(drain, end, ns);
        apply_until(segment, slot, &drain->window, stop);
        if (is_last || stop != end)
            return;
        slot->commit = (uint64_t)load_relaxed(&link->next) << 32 | slot_depth(slot);
        segment_note_progress(segment);
        segment_free_block(segment, chunk);
    }
}

uint64_t drain_last_ns(const struct drain *drain)
{
    const struct record *last = segment_at(drain->segment, drain->head - (uint32_t)sizeof *last);
    return ring_tail(drain->slot) == drain->head ? 0 : clock_window_ns(&drain->window, last->ticks);
}

void drain_finish(struct drain *drain, struct clock_pair before)
{
    drain_to(drain, UINT64_MAX);
    recent_serve_span(drain->segment, drain->slot);
    drain->segment->timed_calls += drain->slot->event_count - drain->events_before;
    apply_dropped(drain->segment, drain->slot, drain->head);
    if (before.ns > drain->slot->drained.ns)
        drain->slot->drained = before;
}

void drain_slot(struct segment *segment, struct slot *slot, uint32_t head, struct clock_pair before,
                struct clock_pair after)
{
    struct drain drain = drain_begin(segment, slot, head, after);
    drain_finish(&drain, before);
}

void drain_end_pass(struct segment *segment, uint64_t until_ns)
{
    span_stats_count(segment, until_ns);
    other_threads_add(segment, until_ns);
    slow_rotate(segment, until_ns);
}
