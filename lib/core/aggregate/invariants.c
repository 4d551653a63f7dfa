#include "core/aggregate/invariants.h"

#include "core/shm/ring.h"

#define EXPECT(condition) \
    if (!(condition))     \
    return #condition

const char *invariants_broken(const struct segment *segment, const struct slot *slot)
{
    const struct frame *frames = slot_frames(segment, slot);
    EXPECT(ring_tail(slot) % sizeof(struct record) == 0);
    EXPECT(ring_tail(slot) % BLOCK_BYTES <= CHUNK_ROOM_BYTES);
    EXPECT(load_relaxed(&slot->untimed.count) <= UNTIMED_DEPTH);
    EXPECT(slot->sifted <= slot->event_count);
    EXPECT((uint32_t)slot->commit <= slot_deepest(slot));
    EXPECT(segment_node(segment, frames[0].node) == &slot->root);
    for (uint32_t depth = 1; depth <= slot_depth(slot); depth++) {
        const struct frame *frame = &frames[depth];
        const struct node *node = segment_node(segment, frame->node);
        EXPECT((frame->word & (WORD_ENTER | WORD_EXIT)) == WORD_ENTER);
        EXPECT(!frame->quick_exit || frame->quick_exit == word_exit(frame->word));
        EXPECT(frame->start_net_ns <= slot->clock.net_ns);
        EXPECT(depth == 1 || frame[-1].start_net_ns <= frame->start_net_ns);
        EXPECT(frame->first_event <= slot->event_count);
        EXPECT(node == &segment->header->overflow || node->name == NAME_OTHER ||
               (node->name == word_name(frame->word) && node->parent == frame[-1].node));
    }
    return NULL;
}
