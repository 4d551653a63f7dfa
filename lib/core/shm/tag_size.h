/* A tag's size is one byte: its length, which is TAG_BYTES + 1 for any that was cut, and a bit for
 * one that has replaced another. 0 is no tag. Callers: probes and the drain. */
#pragma once

#include "core/format/items.h"
#include "core/format/limits.h"

#define TAG_SIZE_REPLACED 0x80U

static inline uint8_t tag_size_of(size_t length)
{
    return (uint8_t)min_u64(length, TAG_BYTES + 1);
}

static inline uint32_t tag_kept_bytes(uint8_t size)
{
    return (uint32_t)min_u64(size & ~TAG_SIZE_REPLACED, TAG_BYTES);
}

/* Gives an enum tag_mark. */
static inline uint32_t tag_marks(uint8_t size)
{
    return ((size & ~TAG_SIZE_REPLACED) > TAG_BYTES ? TAG_CUT : 0U) |
           (size & TAG_SIZE_REPLACED ? TAG_REPLACED : 0U);
}

/* The size of a tag that is put in the place of `old`. The same text again replaces nothing. Not
 * memcmp, which a race detector in the host would check. */
static inline uint8_t tag_size_over(const char *old, uint8_t old_size, const char *text,
                                    uint8_t size)
{
    if (!old_size || !size)
        return size;
    bool differs = tag_kept_bytes(old_size) != tag_kept_bytes(size);
    for (uint32_t i = 0; i < tag_kept_bytes(size) && !differs; i++)
        differs = load_relaxed(&old[i]) != text[i];
    return (uint8_t)(size | (differs ? TAG_SIZE_REPLACED : old_size & TAG_SIZE_REPLACED));
}
