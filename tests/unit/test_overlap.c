/* Segments in which two objects share their memory, so that a drain overwrites its own state. */
#include "core/aggregate/call_tree.h"
#include "core/aggregate/replay.h"
#include "rig.h"
#include "unit.h"

enum object { OBJECT_EVENTS, OBJECT_FRAMES, OBJECT_NODE, OBJECT_OCTAVES, OBJECTS };

static void move(const struct segment *segment, struct slot *slot, enum object object, uint32_t to)
{
    struct frame *outer = &slot_frames(segment, slot)[1];
    struct node *inner =
        segment_node(segment, tree_find(segment, segment_node(segment, outer->node), 4));
    if (object == OBJECT_EVENTS)
        slot->events = to;
    if (object == OBJECT_FRAMES)
        slot->frames = slot->frames >> 32 << 32 | to;
    if (object == OBJECT_NODE)
        outer->node = to;
    for (uint32_t i = 0; object == OBJECT_OCTAVES && i < COUNT_OF(inner->octave_cache); i++)
        inner->octave_cache[i] = tree_octave_tag(0) + to / 8;
}

TEST(a_replay_stays_inside_its_copy_and_ends)
{
    static struct rig_thread thread;
    for (enum object object = 0; object < OBJECTS; object++) {
        for (uint32_t at = offsetof(struct slot, commit) - 256; at < sizeof(struct slot); at += 8) {
            struct rig rig;
            struct replay replay;
            rig_open(&rig, SEGMENT_MIN_CAP_BYTES, 2);
            rig_start_thread(&rig, &thread, "worker");
            rig_enter(&thread, 3);
            rig_call(&thread, 4, 100);
            rig_drain(&rig);
            rig_call(&thread, 4, 100);
            rig_put(&thread, thread.words[0]);
            rig_call(&thread, 4, 100);
            rig_exit(&thread);
            thread.slot->event_count = 0;
            move(&rig.segment, thread.slot, object, segment_offset(&rig.segment, thread.slot) + at);
            assert_int_equal(replay_open(&replay, rig_read, &rig, 0), 0);
            replay_close(&replay);
            rig_close(&rig);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_replay_stays_inside_its_copy_and_ends)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
