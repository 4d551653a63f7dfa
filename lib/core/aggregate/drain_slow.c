#include "core/aggregate/drain_slow.h"

#include "core/aggregate/call_tree.h"
#include "core/aggregate/estimate.h"
#include "core/format/items.h"
#include "core/shm/ring.h"
#include "core/shm/slab.h"
#include "core/slowlog/recent_calls.h"

enum ending {
    ENDING_UNTIMED, /* it ended, and we know only a part of its time */
    ENDING_MISSING, /* its exit never came */
    ENDING_COUNTED, /* the writer has counted it */
};

static void pass_records(struct slot *slot, uint32_t count)
{
    program_order();
    slot->commit += count * COMMIT_RECORD;
    program_order();
}

/* For a call that has just left the stack. */
static void log_call(struct segment *segment, struct slot *slot, struct frame *frame,
                     uint64_t duration_ns, uint32_t precision)
{
    duration_ns = max_u64(duration_ns, frame->children_ns);
    frame[-1].children_ns += duration_ns;
    bool says_nothing = frame->word & WORD_LATE && !(precision & PRECISION_TICK) &&
                        frame->first_event == slot->event_count;
    if (!slot->events || frame->node == offsetof(struct header, overflow) || says_nothing) {
        recent_forget(segment, frame);
        return;
    }
    struct event *event = (struct event *)recent_event(segment, slot, slot->event_count);
    frame_log(frame, event, duration_ns);
    event->node |= precision;
    program_order();
    slot->event_count++;
    slot->events_noted += precision != 0;
    recent_after_close(segment, slot, frame, word_name(frame->word));
}

/* Notes in the journal that the innermost call leaves the stack, and that many records the ring. */
static void note_pop(struct segment *segment, struct slot *slot, uint32_t records)
{
    uint32_t depth = slot_depth(slot);
    if (depth == 1)
        journal_note(segment, &slot->overhead_ns,
                     slot->overhead_ns +
                         frame_overhead_ns(&slot_frames(segment, slot)[1], slot->clock));
    journal_note(segment, &slot->commit,
                 ((slot->commit >> 32 << 32) + records * COMMIT_RECORD) | (depth - 1));
}

/* The time for which the call was seen open stays with its node, so that its children fit. An
 * untimed call's start is known too roughly for that, unless it has been open for long. */
static void pop_untimed(struct segment *segment, struct slot *slot, enum ending ending)
{
    uint32_t depth = slot_depth(slot);
    if (!depth)
        return;
    struct frame *frame = &slot_frames(segment, slot)[depth];
    struct node *node = segment_node(segment, frame->node);
    uint64_t seen_ns = excess_u64(slot->clock.net_ns, frame->start_net_ns);
    if (frame->word & WORD_LATE && !segment_is_stall(segment, seen_ns))
        seen_ns = 0;
    if (segment_is_partial(segment, word_name(frame->word)))
        seen_ns = min_u64(seen_ns, frame->children_ns);
    if (ending != ENDING_COUNTED && !(frame->word & WORD_LATE)) {
        segment_note_call_rate(segment, word_name(frame->word), seen_ns);
        uint64_t *calls = tree_untimed(segment, &slot->root, word_name(frame->word));
        journal_note(segment, calls, *calls + 1);
    }
    /* Compilers skip the exit hook for an exception, which is no mistake of the program's. */
    if (ending == ENDING_MISSING &&
        load_relaxed(&segment_name(segment, word_name(frame->word))->kind) != NAME_ADDRESS)
        segment->header->info.unended++;
    journal_note(segment, &node->partial_ns, node->partial_ns + seen_ns);
    note_pop(segment, slot, 0);
    journal_commit(segment);
    log_call(segment, slot, frame, seen_ns, PRECISION_UNTIMED);
}

/* At its exit. Unless it has stalled, the timed calls of its name stand for it. */
static void pop_late(struct segment *segment, struct slot *slot, struct frame *frame, uint64_t ns)
{
    uint64_t duration_ns =
        max_u64(excess_u64(slot->clock.net_ns, frame->start_net_ns + slot->usual_lead_ns),
                frame->children_ns);
    bool has_node = frame->node != offsetof(struct header, overflow);
    bool is_stall = has_node && estimate_has_stalled(segment, frame, ns) &&
                    !segment_is_partial(segment, word_name(frame->word));
    note_pop(segment, slot, 1);
    if (is_stall)
        estimate_add(segment, segment_node(segment, frame->node),
                     (struct estimated_call){duration_ns, 1, true, true,
                                             .spare_ticks_ns = estimate_spare_ticks_ns(
                                                 segment, slot, frame, duration_ns)});
    else if (has_node)
        estimate_add_ticks(segment, slot, frame, duration_ns);
    else
        journal_commit(segment);
    log_call(segment, slot, frame, is_stall ? duration_ns : 0,
             PRECISION_UNTIMED | (is_stall ? PRECISION_TICK : 0));
}

/* At its exit. */
static void pop_weighted(struct segment *segment, struct slot *slot, struct frame *frame,
                         uint64_t ns)
{
    uint64_t duration_ns = excess_u64(slot->clock.net_ns, frame->start_net_ns);
    struct estimated_call call = {duration_ns, (uint32_t)max_u64(frame->weight, 1),
                                  .is_ticked = true};
    if (estimate_has_stalled(segment, frame, ns))
        call.weight = 1;
    note_pop(segment, slot, 1);
    journal_note(segment, &slot->usual_lead_ns,
                 slot->usual_lead_ns + frame->lead_ns / 16 - slot->usual_lead_ns / 16);
    estimate_add(segment, segment_node(segment, frame->node), call);
    segment_note_call_rate(segment, word_name(frame->word), call.weight > 1 ? duration_ns : 0);
    log_call(segment, slot, frame, duration_ns, 0);
}

static void pop_to(struct segment *segment, struct slot *slot, uint32_t depth, enum ending ending)
{
    while (slot_depth(slot) > depth && segment_spend(segment, 8))
        pop_untimed(segment, slot, ending);
}

/* The depth of the open call that `exit` closes, with or without a time; or 0. */
static uint32_t find_open(struct segment *segment, const struct slot *slot, uint64_t exit)
{
    const struct frame *frames = slot_frames(segment, slot);
    uint32_t depth = slot_depth(slot);
    if (frames[depth].flags & FRAME_FULL && !(exit & WORD_MANUAL) && frames[depth].anchor &&
        word_is_deeper(frames[depth].anchor, exit))
        return 0;
    while (depth && (word_exit(frames[depth].word) ^ exit) & ~WORD_LATE &&
           segment_spend(segment, 1))
        depth--;
    return depth;
}

/* A deep stack moves to a block, and then to as many as the deepest needs. */
static uint32_t bytes_after(uint64_t capacity)
{
    return capacity == SLOT_FRAMES ? BLOCK_BYTES : 8 * BLOCK_BYTES;
}
_Static_assert(8 * BLOCK_BYTES / sizeof(struct frame) > MAX_DEPTH, "two steps are enough");

void frames_free(struct segment *segment, uint64_t frames)
{
    if (frames >> 32 != SLOT_FRAMES)
        slab_free(segment, (uint32_t)frames,
                  frames >> 32 > BLOCK_BYTES / sizeof(struct frame) ? 8 * BLOCK_BYTES
                                                                    : BLOCK_BYTES);
}

static bool grow_frames(struct segment *segment, struct slot *slot)
{
    uint64_t old = slot->frames, capacity = old >> 32;
    uint32_t larger = capacity == SLOT_FRAMES || capacity == BLOCK_BYTES / sizeof(struct frame)
                          ? slab_take(segment, bytes_after(capacity), NEED_VITAL)
                          : 0;
    if (!larger)
        return false;
    memmove(segment_at(segment, larger), segment_at(segment, (uint32_t)old),
            capacity * sizeof(struct frame));
    program_order();
    slot->frames = bytes_after(capacity) / sizeof(struct frame) << 32 | larger;
    frames_free(segment, old);
    return true;
}

/* `records` is 2 if the enter comes with the mark of its weight. */
static void apply_enter(struct segment *segment, struct slot *slot, uint64_t word, uint64_t ns,
                        uint32_t weight, uint32_t records)
{
    uint64_t lead_ns = excess_u64(ns, net_clock_last_ns(slot->clock));
    if (!(word & WORD_LATE))
        net_clock_advance(&slot->clock, ns, slot->cost_ns.enter);
    pop_to(segment, slot,
           frames_surviving(slot_frames(segment, slot), slot_depth(slot), word & ~WORD_LATE,
                            slot->stack_top),
           ENDING_MISSING);

    uint32_t depth = slot_depth(slot);
    struct frame *top = &slot_frames(segment, slot)[depth];
    if (depth >= slot_deepest(slot)) {
        if (top->flags & FRAME_FULL || !grow_frames(segment, slot)) {
            top->flags |= FRAME_FULL;
            pass_records(slot, records);
            return;
        }
        top = &slot_frames(segment, slot)[depth];
    }

    uint32_t node =
        tree_child(segment, segment_node(segment, top->node), word_name(word), slot->index != 0);
    bool is_timed = node && !(word & WORD_LATE);
    if (!node)
        node = (uint32_t)offsetof(struct header, overflow);
    struct frame *frame = top + 1;
    frame_open(frame, node, segment_node(segment, node), word, slot->clock, slot->event_count);
    if (is_timed && weight > 1) {
        frame->flags = FRAME_WEIGHTED | estimate_density(segment, slot);
        frame->weight = weight;
        frame->lead_ns = (uint32_t)min_u64(lead_ns, segment->header->info.tick_ns);
        estimate_note_reading(segment, slot, lead_ns);
    }
    if (!is_timed || frame->flags)
        frame->quick_exit = 0;
    if (word & WORD_LATE) {
        frame->flags = estimate_density(segment, slot);
        frame->tick_us = slot->tick_us;
        recent_take_pauses(slot, frame);
    }
    program_order();
    slot->commit += records * COMMIT_RECORD + 1;
}

static void apply_exit(struct segment *segment, struct slot *slot, uint64_t word, uint64_t ns)
{
    struct frame *frames = slot_frames(segment, slot);
    uint32_t depth = find_open(segment, slot, word);
    if (depth && (frames[depth].word ^ word) & WORD_LATE) {
        pop_to(segment, slot, depth - 1, ENDING_COUNTED);
        pass_records(slot, 1);
        return;
    }
    /* A call that is timed among untimed ones comes back from the library and mispredicts its exit,
     * which about doubles the share of probes that are otherwise inline. */
    bool is_rare =
        frames[depth].flags & FRAME_WEIGHTED && segment->header->info.clock != CLOCK_KIND_MONOTONIC;
    net_clock_advance(&slot->clock, ns, slot->cost_ns.exit << is_rare);
    if (depth) {
        pop_to(segment, slot, depth, ENDING_MISSING);
        if (frames[depth].quick_exit == word || slot_depth(slot) != depth)
            return;
        if (word & WORD_LATE) {
            pop_late(segment, slot, &frames[depth], ns);
        } else if (frames[depth].flags & FRAME_WEIGHTED) {
            pop_weighted(segment, slot, &frames[depth], ns);
        } else {
            /* Were we stopped in between, the record would match nothing and be passed. */
            pop_untimed(segment, slot, ENDING_UNTIMED);
            pass_records(slot, 1);
        }
    } else if (frames[slot_depth(slot)].flags & FRAME_FULL && !(word & WORD_LATE)) {
        uint64_t *calls = tree_untimed(segment, &slot->root, word_name(word));
        segment_note_call_rate(segment, word_name(word), 0);
        segment->header->info.too_deep++;
        journal_note(segment, calls, *calls + 1);
        journal_note(segment, &slot->commit, slot->commit + COMMIT_RECORD);
        journal_commit(segment);
    } else {
        /* An exit that matches nothing is of a call from before a fork or a stop. */
        pass_records(slot, 1);
    }
}

void frames_drop(struct segment *segment, struct slot *slot, uint64_t dropped_exit)
{
    uint32_t depth = find_open(segment, slot, dropped_exit);
    if (depth)
        pop_to(segment, slot, depth - 1, ENDING_COUNTED);
}

static void apply_pause(const struct segment *segment, struct slot *slot, uint64_t word,
                        uint64_t ns)
{
    if (word >> 32)
        slot->tick_us = (uint32_t)(word >> 32);
    estimate_note_reading(segment, slot, excess_u64(ns, net_clock_last_ns(slot->clock)));
    net_clock_advance(&slot->clock, ns, slot->cost_ns.enter);
}

static void apply_resume(struct segment *segment, struct slot *slot, uint64_t word, uint64_t ns)
{
    slot->clock.skew_ns = ns - slot->clock.net_ns;
    struct probe_cost ticks = word_cost(word);
    if (!ticks.enter && !ticks.exit)
        return;
    uint64_t rate = word & RESUME_COST_IS_NS ? CLOCK_RATE_ONE : segment->header->rate.rate;
    /* Rounded so that the two together are right to half a nanosecond. */
    uint64_t both_ns = (clock_scale(2 * ((uint64_t)ticks.enter + ticks.exit), rate) + 1) / 2;
    slot->cost_ns.exit = (uint32_t)((clock_scale(2 * (uint64_t)ticks.exit, rate) + 1) / 2);
    slot->cost_ns.enter = (uint32_t)both_ns - slot->cost_ns.exit;
    segment->header->info.scope_cost_ns = both_ns;
}

static void apply_tag(struct segment *segment, struct slot *slot, const struct record *records)
{
    uint8_t size = (uint8_t)(records[0].word >> 8);
    uint64_t text[TAG_BYTES / 8] = {0};
    for (uint32_t i = 1; i < tag_records(size); i++)
        text[i - 1] = records[i].word;
    recent_tag(segment, slot, (const char *)text, size);
    pass_records(slot, tag_records(size));
}

static void apply_mark(struct segment *segment, struct slot *slot, uint64_t word, uint64_t ns)
{
    const struct record *records = segment_at(segment, ring_tail(slot));
    enum mark mark = (uint8_t)word;
    if (mark == MARK_TAG) {
        apply_tag(segment, slot, records);
        return;
    }
    if (mark == MARK_WEIGHT) {
        apply_enter(segment, slot, records[1].word, ns, (uint32_t)(word >> 32), 2);
        return;
    }
    if (mark == MARK_ALLOCATION && segment->on_allocation)
        segment->on_allocation(segment, slot, (uint32_t)(word >> 32));
    if (mark == MARK_CURRENT_SPAN)
        net_clock_advance(&slot->clock, ns, slot->cost_ns.enter);
    if (mark == MARK_CURRENT_SPAN || mark == MARK_LATE_CURRENT_SPAN)
        recent_set_current_span(segment, slot, word >> WORD_NAME_SHIFT);
    pass_records(slot, 1);
}

void drain_slow(struct segment *segment, struct slot *slot, struct record record, uint64_t ns)
{
    uint64_t word = record.word, kind = word & WORD_KIND_MASK;
    if ((word & (WORD_ENTER | WORD_EXIT)) == WORD_ENTER) {
        apply_enter(segment, slot, word, ns, 1, 1);
    } else if ((word & (WORD_ENTER | WORD_EXIT)) == WORD_EXIT) {
        apply_exit(segment, slot, word, ns);
    } else if (kind == WORD_MARK) {
        apply_mark(segment, slot, word, ns);
    } else {
        if (kind == WORD_PAUSE)
            apply_pause(segment, slot, word, ns);
        else if (kind == WORD_RESUME)
            apply_resume(segment, slot, word, ns);
        pass_records(slot, 1);
    }
}

void frames_abandon(struct segment *segment, struct slot *slot)
{
    pop_to(segment, slot, 0, ENDING_MISSING);
}

void frames_end_unpatched(struct segment *segment, struct slot *slot)
{
    for (uint32_t depth; (depth = slot_depth(slot));) {
        uint32_t name = word_name(slot_frames(segment, slot)[depth].word);
        if (!segment->call_rates[name & segment->call_rate_mask].is_unpatched)
            return;
        pop_untimed(segment, slot, ENDING_UNTIMED);
    }
}

void frames_close(struct segment *segment, struct slot *slot, uint64_t ns)
{
    net_clock_advance(&slot->clock, ns, 0);
    pop_to(segment, slot, 0, ENDING_UNTIMED);
}
