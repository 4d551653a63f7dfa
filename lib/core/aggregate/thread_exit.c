#include "core/aggregate/thread_exit.h"

#include "core/aggregate/call_tree.h"
#include "core/aggregate/drain_slow.h"
#include "core/shm/ring.h"
#include "core/shm/slab.h"
#include "core/slowlog/recent_calls.h"

#define GROUP_BYTES 256
_Static_assert(sizeof(struct thread_group) <= GROUP_BYTES, "a group fits its size class");

static struct thread_group *group_named(struct segment *segment, const char *label, enum need need)
{
    struct header *header = segment->header;
    struct thread_group *group;
    for (uint32_t at = header->groups; at; at = group->next) {
        group = segment_at(segment, at);
        if (strcmp(group->label, label) == 0)
            return group;
    }
    uint32_t at = need == NEED_VITAL || header->group_count < MAX_GROUPS
                      ? slab_take(segment, GROUP_BYTES, need)
                      : 0;
    if (!at)
        return NULL;
    group = segment_at(segment, at);
    memcpy(group->label, label, strlen(label));
    group->next = header->groups;
    header->group_count++;
    program_order();
    header->groups = at;
    return group;
}

/* They have been counted already. */
static void retire_untimed(struct segment *segment, struct slot *slot)
{
    segment->header->info.unended += untimed_count(&slot->untimed);
    store_relaxed(&slot->untimed.count, 0);
    uint32_t deeper = load_relaxed(&slot->untimed.deeper);
    store_relaxed(&slot->untimed.deeper, 0);
    if (deeper)
        segment_free_block(segment, deeper);
}

static void retire_counters(struct segment *segment, struct slot *slot, struct thread_group *group)
{
    for (uint32_t page = 0; page < SLOT_COUNTER_PAGES; page++) {
        uint32_t block = slot_counter_page(slot, page);
        if (!block)
            continue;
        struct call_counter *counters = segment_at(segment, block);
        for (uint32_t i = 0; i < PAGE_COUNTERS; i++) {
            if (!load_relaxed(&counters[i].untimed))
                continue;
            uint32_t name = page * (uint32_t)PAGE_COUNTERS + i;
            journal_move(segment, tree_untimed(segment, &group->root, name), &counters[i].untimed);
            journal_commit(segment);
        }
        store_relaxed(&slot->untimed.counter_pages[page], 0);
        segment_free_block(segment, block);
    }
}

static void release(struct segment *segment, struct slot *slot)
{
    store_relaxed(&slot->state, SLOT_FREE);
    segment_note_progress(segment);
    frames_free(segment, slot->frames);
    if (slot->events)
        segment_free_block(segment, slot->events);
    segment_free_block(segment, ring_chunk_of(ring_tail(slot)));
    if (load_relaxed(&slot->functions))
        segment_free_block(segment, load_relaxed(&slot->functions));
    store_relaxed(&slot->functions, 0);
    store_relaxed(&slot->dropped, 0);
    slot->events = 0;
    slot->long_gap_ns = slot->usual_lead_ns = 0;
    slot->clock = (struct net_clock){0, 0};
    slot->cost_ns = (struct probe_cost){0, 0};
    segment_push(segment, &segment->header->free_slots, segment_offset(segment, slot));
}

bool thread_exit_merge(struct segment *segment, struct slot *slot)
{
    char label[LABEL_BYTES];
    slot_label(slot, label);
    struct thread_group *group = group_named(segment, label, NEED_PATH);
    if (!group)
        group = group_named(segment, "(other)", NEED_VITAL);
    if (!group)
        return false;

    struct process_info *info = &segment->header->info;
    frames_abandon(segment, slot);
    recent_release(segment, slot);
    sampled_time_switch(segment, slot, false, 0);
    retire_untimed(segment, slot);
    store_relaxed(&slot->state, SLOT_RETIRING);
    program_order();
    tree_absorb(segment, &group->root, &slot->root);
    retire_counters(segment, slot, group);
    journal_note(segment, &group->threads, group->threads + 1);
    journal_move(segment, &group->overhead_ns, &slot->overhead_ns);
    journal_move(segment, &info->stray_ends, &slot->stray_ends);
    journal_move(segment, &info->unended, &slot->unended);
    journal_move(segment, &info->too_deep, &slot->too_deep);
    journal_commit(segment);
    release(segment, slot);
    return true;
}
