#include "core/aggregate/upgrade_segment.h"

#include "core/aggregate/drain_slow.h"

/* In version 1, a recorded untimed call stays on the thread's stack with this mark until it ends,
 * and that is the only sign of its end. */
#define UNTIMED_RECORDED WORD_EXIT

void upgrade_header(struct segment *segment)
{
    struct process_info *info = &segment->header->info;
    if (segment->header->version != 1)
        return;
    /* Its texts came right after the numbers that it had. */
    char *old_texts = (char *)info + offsetof(struct process_info, tick_ns);
    memmove((char *)info + offsetof(struct process_info, name), old_texts,
            sizeof *info - offsetof(struct process_info, name));
    memset(old_texts, 0,
           offsetof(struct process_info, name) - offsetof(struct process_info, tick_ns));
}

void upgrade_slot(struct segment *segment, struct slot *slot)
{
    struct untimed *stack = &slot->untimed;
    if (segment->header->version != 1)
        return;
    uint32_t count = (uint32_t)min_u64(stack->count, UNTIMED_DEPTH), recorded = 0;
    while (recorded < count && stack->words[recorded] & UNTIMED_RECORDED)
        recorded++;
    /* A timed call proves that those around it are open, whatever the stack said before. */
    const struct frame *frames = slot_frames(segment, slot);
    uint32_t depth = slot_depth(slot);
    while (depth && frames[depth].word & WORD_LATE && frames[depth].level >= recorded)
        depth--;
    if (depth < slot_depth(slot))
        frames_unwind(segment, slot, frames[depth + 1].level);
    for (uint32_t i = 0; i < count; i++)
        stack->words[i] = i < recorded ? 0 : (stack->words[i] & ~UNTIMED_RECORDED) | WORD_LATE;
}
