#include "runtime/record/untimed_stack.h"

#include "runtime/record/calibrate.h"
#include "runtime/record/kernel_tick.h"
#include "runtime/record/writer.h"

#define CALIBRATE_EVERY_TICKS 64
/* Besides the calls and their tags: the times of missed ticks, and the span. */
#define EXTRA_RECORDS (READINGS + 1)

_Static_assert((UNTIMED_DEPTH + TAGGED_DEPTH * (1 + TAG_BYTES / 8) + EXTRA_RECORDS + 16) *
                       sizeof(struct record) <=
                   CHUNK_ROOM_BYTES - CHUNK_RESERVE_BYTES,
               "they fit in a new chunk, with the few records that follow them");

static uint64_t *word_at(const struct untimed *stack, uint32_t level)
{
    return untimed_word(&session_get()->segment, stack, level);
}

static uint8_t tag_size_at(const struct slot *slot, uint32_t level)
{
    return load_relaxed(&slot->untimed_tags.sizes[level % TAGGED_DEPTH]);
}

static uint32_t records_for(const struct slot *slot)
{
    uint32_t records = untimed_count(&slot->untimed);
    for (uint32_t level = records; level-- > 0;) {
        if (load_relaxed(word_at(&slot->untimed, level)) & UNTIMED_TAGGED)
            records += tag_records(tag_size_at(slot, level));
    }
    return records;
}

static bool is_aged(const struct untimed *stack, uint32_t level)
{
    return level < untimed_count(stack) && !(load_relaxed(word_at(stack, level)) & WORD_LATE);
}

/* An exit may have found room since that reading. */
static struct record belated_pause(const struct writer *writer, uint32_t reading)
{
    const struct readings *readings = &writer->slot->readings;
    return (struct record){
        max_u64(load_relaxed(&readings->ticks[reading]), writer_last_ticks(writer)),
        (uint64_t)load_relaxed(&readings->tick_us[reading]) << 32 | WORD_PAUSE | PAUSE_IS_BELATED};
}

/* As one group, so that a reader finds either all of the calls in the ring or none. */
static void put_calls(struct writer *writer)
{
    struct slot *slot = writer->slot;
    struct record *record = (struct record *)(uintptr_t)writer->abi.cursor;
    uint64_t ticks = writer_last_ticks(writer);
    for (uint32_t level = 0, count = untimed_count(&slot->untimed); level < count; level++) {
        uint64_t word = load_relaxed(word_at(&slot->untimed, level));
        if (level && word & WORD_LATE && is_aged(&slot->untimed, level - 1)) {
            struct record pause = belated_pause(writer, READING_LAST);
            writer_fill(record++, ticks = pause.ticks, pause.word);
        }
        writer_fill(record++, ticks, untimed_enter(word));
        if (!(word & UNTIMED_TAGGED))
            continue;
        uint8_t size = tag_size_at(slot, level);
        writer_fill(record++, ticks, WORD_MARK | (uint64_t)size << 8 | MARK_TAG);
        for (uint32_t i = 0; 8 * i < tag_kept_bytes(size); i++)
            writer_fill(record++, ticks, load_relaxed(&slot->untimed_tags.texts[level][i]));
    }
    writer_publish(writer, record);
    /* order(untimed): release, so a reader that finds the stack empty sees that the head has moved.
     */
    store_release(&slot->untimed.count, 0);
}

HOT_INLINE bool record_calls(struct writer *writer, uint32_t more_records, bool is_for_stall)
{
    uint32_t records = records_for(writer->slot) + EXTRA_RECORDS + more_records;
    if (writer_is_too_deep(writer) || !(is_for_stall ? writer_make_stall_room(writer, records)
                                                     : writer_make_room(writer, records)))
        return false;
    if (unlikely(writer->has_missed_tick)) {
        struct record pause = belated_pause(
            writer, is_aged(&writer->slot->untimed, 0) ? READING_OF_AGED : READING_LAST);
        ringprof_append_(&writer->abi, writer->abi.cursor, pause.ticks, pause.word);
    }
    writer->has_missed_tick = false;
    if (writer->current_span != writer->current_span_told)
        writer_tell_current_span(writer, MARK_LATE_CURRENT_SPAN, writer_last_ticks(writer));
    if (untimed_count(&writer->slot->untimed))
        put_calls(writer);
    return true;
}

bool untimed_record(struct writer *writer, uint32_t more_records)
{
    return record_calls(writer, more_records, false);
}

/* Whether an untimed call has been open across two ticks, of which the last came at `tick_us`. */
static bool may_have_stalled(const struct slot *slot, uint32_t tick_us)
{
    uint32_t since_us = tick_us - load_relaxed(&slot->readings.tick_us[READING_LAST]);
    uint64_t tick_ns = session_get()->segment.header->info.tick_ns;
    return untimed_count(&slot->untimed) && since_us &&
           (is_aged(&slot->untimed, 0) || since_us * NS_PER_US > tick_ns + tick_ns / 2);
}

static void miss_tick(struct writer *writer, uint32_t tick_us)
{
    struct untimed *stack = &writer->slot->untimed;
    struct readings *readings = &writer->slot->readings;
    uint32_t before_us = load_relaxed(&readings->tick_us[READING_LAST]);
    /* It was a sample. */
    if (tick_us == before_us)
        return;
    /* Or even stalls find no room, and the calls inside the aged ones count from now. */
    if (!is_aged(stack, 0)) {
        store_relaxed(&readings->ticks[READING_OF_AGED],
                      writer->has_missed_tick ? load_relaxed(&readings->ticks[READING_LAST]) : 0);
        store_relaxed(&readings->tick_us[READING_OF_AGED], before_us);
        for (uint32_t level = 0; level < untimed_count(stack); level++)
            store_relaxed(word_at(stack, level), load_relaxed(word_at(stack, level)) & ~WORD_LATE);
    }
    store_relaxed(&readings->ticks[READING_LAST], writer_read_clock(writer));
    writer->has_missed_tick = true;
}

void untimed_notice_tick(struct writer *writer)
{
    uint64_t tick = tick_read(writer);
    if (tick == writer->abi.tick)
        return;
    writer->abi.tick = tick;
    uint64_t pause = tick_pause(writer);
    uint32_t tick_us = (uint32_t)(pause >> 32);
    bool has_room = untimed_record(writer, 2) ||
                    (may_have_stalled(writer->slot, tick_us) && record_calls(writer, 2, true));
    if (has_room)
        writer_put(writer, pause);
    else
        miss_tick(writer, tick_us);
    store_relaxed(&writer->slot->readings.tick_us[READING_LAST], tick_us);
    if (has_room && ++writer->ticks % CALIBRATE_EVERY_TICKS == 0)
        writer_put(writer, calibrate_resume(&writer->cost, writer->hardware_clock));
}

/* Compilers skip the exit hook for an exception, which is no mistake of the program's. */
static void note_unended(struct slot *slot, uint64_t word)
{
    if (load_relaxed(&segment_name(&session_get()->segment, word_name(word))->kind) != NAME_ADDRESS)
        bump_owned(&slot->unended);
}

/* Calls that move lose their tags. */
static void drop_abandoned(struct slot *slot)
{
    uint64_t *words = slot->untimed.words;
    uint32_t kept = 0;
    for (uint32_t level = 0, count = untimed_count(&slot->untimed); level < count; level++) {
        uint64_t word = load_relaxed(&words[level]);
        uint32_t surviving = words_surviving(words, sizeof(uint64_t), kept, word, slot->stack_top);
        while (kept > surviving)
            note_unended(slot, load_relaxed(&words[--kept]));
        store_relaxed(&words[kept], kept == level ? word : word & ~UNTIMED_TAGGED);
        kept++;
    }
    store_relaxed(&slot->untimed.count, kept);
}

/* Inline code pushes only onto the first words. So when those are used up the calls are recorded,
 * and only if the queue is full does the stack go deeper. */
static bool make_room(struct writer *writer)
{
    struct untimed *stack = &writer->slot->untimed;
    if (untimed_count(stack) == UNTIMED_FIRST_DEPTH)
        drop_abandoned(writer->slot);
    if (untimed_count(stack) < UNTIMED_FIRST_DEPTH || untimed_record(writer, 0))
        return true;
    if (!load_relaxed(&stack->deeper))
        store_relaxed(&stack->deeper, segment_take_blocks(&session_get()->segment, 1, NEED_STALL));
    return load_relaxed(&stack->deeper) && untimed_count(stack) < UNTIMED_DEPTH;
}

bool untimed_push(struct writer *writer, uint64_t word)
{
    struct untimed *stack = &writer->slot->untimed;
    bool has_room = make_room(writer);
    writer_count(writer, word_name(word));
    if (!has_room)
        return false;
    uint32_t level = untimed_count(stack);
    store_relaxed(word_at(stack, level), word);
    store_release(&stack->count, level + 1); /* order(untimed) */
    store_relaxed(&writer->abi.limit, 0);
    return true;
}

bool untimed_pop(struct writer *writer, uint64_t word)
{
    struct slot *slot = writer->slot;
    for (uint32_t count = untimed_count(&slot->untimed); count--;) {
        uint64_t open = untimed_enter(load_relaxed(word_at(&slot->untimed, count)));
        store_relaxed(&slot->untimed.count, count);
        if (open == word)
            return true;
        note_unended(slot, open);
    }
    return false;
}

bool untimed_tag(struct writer *writer, const uint64_t text[TAG_BYTES / 8], uint8_t size)
{
    struct slot *slot = writer->slot;
    uint32_t level = untimed_count(&slot->untimed) - 1;
    if (level >= TAGGED_DEPTH)
        return false;
    uint64_t word = load_relaxed(&slot->untimed.words[level]);
    if (word & UNTIMED_TAGGED)
        size = tag_size_over((const char *)slot->untimed_tags.texts[level],
                             tag_size_at(slot, level), (const char *)text, size);
    store_relaxed(&slot->untimed.words[level], word & ~UNTIMED_TAGGED);
    store_relaxed(&slot->untimed_tags.sizes[level], size);
    /* order(tag): release twice, or a reader could take half of a tag, or another call's. */
    for (size_t i = 0; 8 * i < tag_kept_bytes(size); i++)
        store_release(&slot->untimed_tags.texts[level][i], text[i]);
    store_release(&slot->untimed.words[level], word | UNTIMED_TAGGED);
    return true;
}
