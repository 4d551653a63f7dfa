#include "core/aggregate/upgrade_segment.h"

#include "core/aggregate/drain_slow.h"

#include <string.h>

/* In version 1, a recorded untimed call stays on the thread's stack with this mark until it ends,
 * and that is the only sign of its end. */
#define UNTIMED_RECORDED WORD_EXIT

void upgrade_header(struct segment *segment)
{
    struct facts *facts = &segment->header->facts;
    if (segment->header->version != 1)
        return;
    /* Its texts came right after the numbers that it had. */
    char *old_texts = (char *)facts + offsetof(struct facts, tick_ns);
    memmove((char *)facts + offsetof(struct facts, name), old_texts,
            sizeof *facts - offsetof(struct facts, name));
    memset(old_texts, 0, offsetof(struct facts, name) - offsetof(struct facts, tick_ns));
}

void upgrade_slot(struct segment *segment, struct slot *slot)
{
    struct untimed *stack = &slot->untimed;
    if (segment->header->version != 1)
        return;
    uint32_t count = (uint32_t)min_u64(stack->count, UNTIMED_DEPTH), recorded = 0;
    while (recorded < count && stack->words[recorded] & UNTIMED_RECORDED)
        recorded++;
    /* A timed call proves that those around it are open, whatever the stack said a moment before.
     */
    const struct frame *frames = stack_frames(segment, slot);
    uint32_t depth = stack_depth(slot);
    while (depth && frames[depth].word & WORD_LATE && frames[depth].place >= recorded)
        depth--;
    if (depth < stack_depth(slot))
        stack_unwind(segment, slot, frames[depth + 1].place);
    for (uint32_t i = 0; i < count; i++)
        stack->words[i] = i < recorded ? 0 : (stack->words[i] & ~UNTIMED_RECORDED) | WORD_LATE;
}
