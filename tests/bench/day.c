/* day FOLDER: fills a state folder with the history of a day that ends now, under a fake clock. The
 * process has 1,000 busy paths, whose times spread over six octaves. */
#include "core/aggregate/call_tree.h"
#include "rig.h"
#include "server/history/append.h"

#include <stdio.h>

#define STEP_NS (10 * NS_PER_S)
#define DAY_NS (86400 * NS_PER_S)
#define PARENTS 40
#define CHILDREN 24
#define CALLS_A_SECOND 100

static void report(const char *path, const char *problem)
{
    fprintf(stderr, "%s %s\n", path, problem);
}

static void make_calls(struct rig_thread *thread)
{
    for (uint32_t parent = 0; parent < PARENTS; parent++) {
        rig_enter(thread, NAME_FIRST_FREE + parent);
        for (uint32_t child = 0; child < CHILDREN; child++)
            rig_call(thread, NAME_FIRST_FREE + PARENTS + parent * CHILDREN + child,
                     (1024 + rig_random(1024)) << rig_random(6));
        rig_exit(thread);
    }
}

/* Far more calls than there is time to make: every bucket that has been hit gets its share. */
static void add_unmade_calls(struct segment *segment, struct slot *slot)
{
    struct tree_cursor cursor;
    tree_cursor_start(&cursor, &slot->root);
    for (;;) {
        struct node *node = tree_cursor_down(segment, &cursor);
        if (!node && cursor.depth-- == 0)
            return;
        struct octave *octave;
        for (uint32_t at = node ? node->octaves : 0; at; at = octave->next) {
            octave = segment_at(segment, at);
            for (uint32_t i = 0; i < OCTAVE_BUCKETS; i++) {
                uint64_t calls = octave->counts[i] ? rig_random(CALLS_A_SECOND / 5) : 0;
                octave->counts[i] += calls;
                node->calls += calls;
                node->timed_ns += calls * histogram_middle_ns(octave->index * OCTAVE_BUCKETS + i);
            }
        }
    }
}

int main(int count, char **arguments)
{
    static struct rig_thread thread;
    struct rig rig;
    struct history history;
    uint64_t start_ns = clock_ns(CLOCK_REALTIME) / STEP_NS * STEP_NS - DAY_NS;
    if (count != 2 || history_open(&history, arguments[1], report) != 0)
        return 2;
    rig_open(&rig, 64 * MIB, PARENTS * (1 + CHILDREN));
    struct header *header = rig.segment.header;
    header->unix_offset_ns = start_ns - rig.ns;
    header->info =
        (struct process_info){1, .instance = 1, .started_unix_ns = start_ns, .name = "day"};
    rig_start_thread(&rig, &thread, "main");
    int error = 0;
    for (uint64_t unix_ns = start_ns + STEP_NS; unix_ns <= start_ns + DAY_NS && !error;
         unix_ns += STEP_NS) {
        /* The other points would soon be thinned out. */
        uint64_t spacing_ms = history_spacing_ms((start_ns + DAY_NS - unix_ns) / NS_PER_MS);
        bool is_point = !spacing_ms || unix_ns / NS_PER_MS % min_u64(spacing_ms, 300000) == 0;
        for (int i = 0; is_point && i < 8; i++)
            make_calls(&thread);
        rig_drain(&rig);
        add_unmade_calls(&rig.segment, thread.slot);
        rig_pass(&rig, unix_ns - header->unix_offset_ns - rig.ns);
        if (!is_point)
            continue;
        struct blob *snapshot = rig_snapshot(&rig);
        error = history_append(&history, snapshot, unix_ns / NS_PER_MS, 0);
        history_thin(&history, unix_ns / NS_PER_MS);
        blob_drop(snapshot);
    }
    history_close(&history);
    rig_close(&rig);
    return error != 0;
}
