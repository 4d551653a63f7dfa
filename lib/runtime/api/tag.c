/* ringprof_tag. */
#include "runtime/record/untimed_stack.h"
#include "runtime/record/writer.h"

#include <ringprof/ringprof.h>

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
        text && !writer_is_sentinel(writer_self()) ? writer_acquire(word, &state) : NULL;
    if (!writer)
        return;
    uint8_t size = tag_size_of(length);
    uint64_t words[1 + TAG_BYTES / 8] = {WORD_MARK | (uint64_t)size << 8 | MARK_TAG};
    copy_text(words + 1, text, tag_kept_bytes(size));
    if (!writer_is_too_deep(writer) && !untimed_tag(writer, words + 1, size) &&
        untimed_record(writer, tag_records(size)))
        writer_put_group(writer, words, tag_records(size), writer_last_ticks(writer));
    writer_release(writer, state);
}
