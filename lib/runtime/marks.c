#include "runtime/marks.h"

#include "core/span.h"
#include "core/text.h"
#include "runtime/untimed.h"
#include "runtime/writer.h"

#include <ringprof/ringprof.h>

static void tell_behalf(struct writer *writer, enum mark mark, uint64_t ticks)
{
    uint64_t span = writer->behalf;
    if (span & MARKS_SHED_SPAN &&
        !span_make_known(&session_get()->segment, span & ~MARKS_SHED_SPAN))
        span = 0;
    ringprof_append_(&writer->abi, writer->abi.cursor, ticks,
                     span << WORD_NAME_SHIFT | WORD_MARK | mark);
    writer->behalf_told = writer->behalf;
}

void marks_pay(struct writer *writer)
{
    if (writer->behalf != writer->behalf_told)
        tell_behalf(writer, MARK_LATE_BEHALF, writer_last_ticks(writer));
}

uint64_t marks_set_behalf(uint64_t span)
{
    uint64_t state, word = ringprof_stack_() | WORD_MANUAL | WORD_ENTER;
    uint64_t before = writer_self()->behalf;
    struct writer *writer = span != before ? writer_acquire(word, &state) : NULL;
    if (!writer)
        return before;
    bool must_tell = writer->behalf_told || (span && !(span & MARKS_SHED_SPAN));
    must_tell = must_tell && untimed_record(writer, 1);
    writer->behalf = span;
    if (must_tell)
        tell_behalf(writer, MARK_BEHALF, writer_read_clock(writer));
    writer_release(writer, state);
    return before;
}

/* Not memcpy: in a host under a race detector, that would be checked. The words are zero. */
static void copy_text(uint64_t *words, const char *text, size_t length)
{
    size_t at = 0;
    for (; at + 8 <= length; at += 8)
        __builtin_memcpy(&words[at / 8], text + at, 8);
    for (size_t end = length; end > at; end--)
        words[at / 8] = words[at / 8] << 8 | (unsigned char)text[end - 1];
}

void ringprof_tag(const char *text, size_t length)
{
    uint64_t state, word = ringprof_stack_() | WORD_MANUAL | WORD_ENTER;
    struct writer *writer =
        text && !writer_is_stand_in(writer_self()) ? writer_acquire(word, &state) : NULL;
    if (!writer)
        return;
    length = text_clip(text, length, TAG_BYTES);
    uint64_t words[1 + TAG_BYTES / 8] = {WORD_MARK | length << 8 | MARK_TAG};
    copy_text(words + 1, text, length);
    if (!writer_is_too_deep(writer) && !untimed_tag(writer, words + 1, length) &&
        untimed_record(writer, tag_records(length)))
        writer_put_group(writer, words, tag_records(length), writer_last_ticks(writer));
    writer_release(writer, state);
}
