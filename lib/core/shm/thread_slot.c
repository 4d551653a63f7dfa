#include "core/shm/thread_slot.h"

bool slot_may_claim(const struct segment *segment)
{
    const struct header *header = segment->header;
    return (uint32_t)load_relaxed(&header->free_slots) ||
           load_relaxed(&header->slot_count) < segment->geometry.slot_capacity;
}

/* Not memset: in a host under a race detector, that would be checked while the atomics that order
 * it were not. */
static void zero_block(struct segment *segment, uint32_t block)
{
    uint64_t *words = segment_at(segment, block);
    for (size_t i = 0; i < BLOCK_BYTES / sizeof *words; i++)
        store_relaxed(&words[i], 0);
}

static struct slot *make_slot(struct segment *segment)
{
    struct header *header = segment->header;
    uint32_t block = segment_take_blocks(segment, 1, NEED_THREAD);
    if (!block)
        return NULL;
    uint32_t index = load_relaxed(&header->slot_count);
    do {
        if (index >= segment->geometry.slot_capacity) {
            segment_free_block(segment, block);
            return NULL;
        }
    } while (!swap_if_relaxed(&header->slot_count, &index, index + 1));

    zero_block(segment, block);
    struct slot *slot = slot_at(segment, block);
    slot->index = index;
    uint32_t first = load_relaxed(&header->threads);
    /* order(threads): release, or a reader could follow a link that is not yet set. */
    do
        slot->next = first;
    while (!swap_if_acq_rel(&header->threads, &first, block));
    return slot;
}

struct slot *slot_claim(struct segment *segment)
{
    struct header *header = segment->header;
    struct slot *slot = slot_at(segment, segment_pop(segment, &header->free_slots));
    if (!slot)
        slot = make_slot(segment);
    if (!slot)
        return NULL;
    uint32_t chunk = segment_take_blocks(segment, 1, NEED_THREAD);
    if (!chunk) {
        segment_push(segment, &header->free_slots, segment_offset(segment, slot));
        return NULL;
    }
    store_relaxed(&slot->head, header->host_address + chunk);
    slot->commit = (uint64_t)chunk << 32;
    slot->frames = (uint64_t)SLOT_FRAMES << 32 | segment_offset(segment, slot->first_frames);
    slot->first_frames[0].node = segment_offset(segment, &slot->root);
    return slot;
}

void slot_go_live(struct segment *segment, struct slot *slot, struct clock_pair now)
{
    slot->drained = now;
    slot->serial = add_relaxed(&segment->header->serial, 1);
    /* order(state): release, or the collector could drain a slot that is half set up. */
    store_release(&slot->state, SLOT_LIVE);
}

struct call_counter *slot_make_counter(struct segment *segment, struct slot *slot, uint32_t name)
{
    struct call_counter *counter = slot_counter(segment, slot, name);
    if (counter || name >= SLOT_COUNTER_PAGES * PAGE_COUNTERS)
        return counter;
    /* A stall has its share of a thread's time only if that thread has counted it. */
    uint32_t page = segment_take_blocks(segment, 1, NEED_STALL);
    if (!page)
        return NULL;
    zero_block(segment, page);
    /* order(counter): release, or the collector could count what the block held before. */
    store_release(&slot->untimed.counter_pages[name / PAGE_COUNTERS], page);
    return slot_counter(segment, slot, name);
}

void slot_label(const struct slot *slot, char label[LABEL_BYTES])
{
    copy_shared(label, slot->label, LABEL_BYTES);
    label[LABEL_BYTES - 1] = '\0';
    if (!label[0]) {
        copy_shared(label, slot->kernel_name, sizeof slot->kernel_name);
        label[sizeof slot->kernel_name] = '\0';
    }
}
