#include "core/shm/open_calls.h"

#include "core/shm/ring.h"

/* The thread records its untimed calls, and only then takes them off its stack. */
static bool is_recorded(const struct frame *frames, uint32_t depth, uint64_t word, uint32_t count)
{
    uint32_t most = (uint32_t)max_u64(count, UNTIMED_FIRST_DEPTH);
    for (uint32_t steps = 0; depth && steps < most; depth--, steps++) {
        if (frames[depth].word == word)
            return true;
    }
    return false;
}

void open_calls_read(const struct segment *segment, const struct slot *slot,
                     struct open_calls *calls)
{
    uint32_t count = untimed_count(&slot->untimed);
    calls->depth = slot_depth(slot);
    calls->untimed_count = 0;
    for (uint32_t level = 0; level < count; level++) {
        uint64_t word = load_acquire(untimed_word(segment, &slot->untimed, level)); /* order(tag) */
        uint64_t enter = untimed_enter(word);
        if (!word_name(word) || segment_is_partial(segment, word_name(word)) ||
            is_recorded(slot_frames(segment, slot), calls->depth, enter, count))
            continue;
        calls->untimed_count = words_surviving(calls->untimed, sizeof(uint64_t),
                                               calls->untimed_count, word, slot->stack_top);
        if (!calls->untimed_count)
            calls->depth = frames_surviving(slot_frames(segment, slot), calls->depth,
                                            enter & ~WORD_LATE, slot->stack_top);
        calls->levels[calls->untimed_count] = (uint16_t)level;
        calls->untimed[calls->untimed_count++] = word | WORD_LATE;
    }
    calls->is_current = ring_head(segment, slot) == ring_tail(slot);
}

uint64_t open_calls_cost(const struct slot *slot)
{
    uint64_t count = untimed_count(&slot->untimed);
    return count * count / 8;
}

uint8_t open_calls_tag(const struct slot *slot, const struct open_calls *calls, uint32_t index,
                       uint64_t text[TAG_BYTES / 8])
{
    uint32_t level = calls->levels[index];
    if (!(calls->untimed[index] & UNTIMED_TAGGED) || level >= TAGGED_DEPTH)
        return 0;
    uint8_t size = load_relaxed(&slot->untimed_tags.sizes[level]);
    for (size_t i = 0; i < TAG_BYTES / 8; i++)
        text[i] = load_acquire(&slot->untimed_tags.texts[level][i]);
    /* order(tag): a text that is being overwritten shows as a word without its mark. */
    uint64_t word = load_relaxed(&slot->untimed.words[level]) | WORD_LATE;
    return word == calls->untimed[index] ? size : 0;
}

uint64_t open_calls_stall_ns(const struct segment *segment, const struct slot *slot,
                             const struct open_calls *calls, uint64_t now_ns)
{
    uint64_t ns = excess_u64(now_ns, net_clock_last_ns(slot->clock));
    return calls->is_current && segment_is_stall(segment, ns) ? ns : 0;
}
