#include "core/aggregate/estimate.h"

#include "core/aggregate/call_tree.h"

/* Readings are frequent after some sixteen gaps in a row of under this part of a tick. */
#define FREQUENT_PART 8

bool estimate_has_stalled(const struct segment *segment, const struct frame *frame, uint64_t ns)
{
    uint64_t lead_ns = frame->flags & FRAME_WEIGHTED ? frame->lead_ns : 0;
    uint64_t spared_ns = frame->flags & FRAME_DENSE ? segment->header->info.tick_ns : 0;
    return segment_is_stall(segment, excess_u64(ns, frame->start_ns) + lead_ns + spared_ns);
}

void estimate_note_reading(const struct segment *segment, struct slot *slot, uint64_t gap_ns)
{
    slot->long_gap_ns = max_u64(min_u64(gap_ns, segment->header->info.tick_ns),
                                slot->long_gap_ns - slot->long_gap_ns / 8);
}

uint16_t estimate_density(const struct segment *segment, const struct slot *slot)
{
    return slot->long_gap_ns < segment->header->info.tick_ns / FREQUENT_PART ? FRAME_DENSE : 0;
}

int64_t estimate_spare_ticks_ns(const struct segment *segment, const struct slot *slot,
                                const struct frame *frame, uint64_t duration_ns)
{
    int64_t most_ns = (int64_t)segment->header->info.tick_ns;
    int64_t ns = (int32_t)(slot->tick_us - frame->tick_us - (uint32_t)(duration_ns / NS_PER_US)) *
                 (int64_t)NS_PER_US;
    return ns > most_ns ? most_ns : ns < -most_ns ? -most_ns : ns;
}

void estimate_add(struct segment *segment, struct node *node, struct estimated_call call)
{
    double share = (double)call.weight * (call.weight - 1), ns = (double)call.duration_ns;
    double doubt_ns = call.is_rough ? (double)segment->header->info.tick_ns / 2 : 0;
    struct weights weights = {call.weight - 1 + call.is_counted, share, share * ns,
                              share * ns * ns + doubt_ns * doubt_ns};
    /* Only the difference of these two matters, and no sum may fall. */
    weights.weighted_ns =
        call.is_ticked ? (call.weight - 1) * ns : max_double(-(double)call.spare_ticks_ns, 0);
    weights.ticked_ns = max_double((double)call.spare_ticks_ns, 0);
    /* Without memory for weights it stands for no other call, and those stay under `(untimed)`. */
    if (weights.untimed && !tree_add_weights(segment, node, &weights))
        call.weight = !call.is_counted;
    node->min_ns = min_u64(node->min_ns, call.duration_ns);
    node->max_ns = max_u64(node->max_ns, call.duration_ns);
    journal_note(segment, &node->calls, node->calls + call.weight);
    if (call.weight)
        journal_note(segment, &node->timed_ns, node->timed_ns + call.weight * call.duration_ns);
    journal_commit(segment);
    uint32_t bucket = histogram_index(call.duration_ns);
    struct octave *octave = tree_octave(segment, node, bucket / OCTAVE_BUCKETS);
    if (octave)
        octave->counts[bucket % OCTAVE_BUCKETS] += call.weight;
}

void estimate_add_ticks(struct segment *segment, const struct slot *slot, const struct frame *frame,
                        uint64_t rough_ns)
{
    /* Any more are of a time when the ring had no room for them. */
    uint64_t ns = min_u64((uint32_t)(slot->tick_us - frame->tick_us) * NS_PER_US,
                          2 * segment->header->info.tick_ns);
    /* Most of a shorter one may lie before the call began. */
    bool is_long = rough_ns >= FREQUENT_PART * slot->usual_lead_ns &&
                   rough_ns >= segment->header->info.tick_ns / FREQUENT_PART;
    struct weights weights = {.ticked_ns = (double)ns,
                              .ticked_ns2 = is_long ? (double)ns * (double)rough_ns : 0};
    if (ns)
        tree_add_weights(segment, segment_node(segment, frame->node), &weights);
    journal_commit(segment);
}
