/* Notes how much of each path's time passed while its thread was sampled. */
#include "core/aggregate/call_tree.h"

#include "core/aggregate/call_tree.h"

/* A node's watched time is its total at each stop less that at each start, so the drain has
 * nothing to add up. While the thread is watched, readers add the total so far. */
void sampled_time_switch(struct segment *segment, struct slot *slot, bool on, uint64_t now_ns)
{
    if (slot->is_sampled == on)
        return;
    uint64_t sign = on ? UINT64_MAX : 1;
    struct tree_cursor cursor;
    segment_note_progress(segment);
    tree_cursor_start(&cursor, &slot->root);
    for (;;) {
        struct node *node = tree_cursor_down(segment, &cursor);
        if (node)
            node->watched_ns += sign * (node->timed_ns + node->partial_ns);
        else if (cursor.depth-- == 0)
            break;
    }
    struct net_clock clock = slot->clock;
    net_clock_advance(&clock, now_ns, 0);
    const struct frame *frames = slot_frames(segment, slot);
    for (uint32_t depth = slot_depth(slot); depth; depth--)
        segment_node(segment, frames[depth].node)->watched_ns +=
            sign * excess_u64(clock.net_ns, frames[depth].start_net_ns);
    slot->sampled_from_ns = now_ns;
    slot->is_sampled = on;
}
