#include "util/function_name.h"

#include "core/format/snapshot.h"
#include "core/util/utf8.h"

#include <stdio.h>
#include <stdlib.h>

#define OR " or "
#define PLT "@plt"
#define CUT_MARK_BYTES (sizeof "...12345678..." - 1)
#define PLACE_BYTES 255
#define JOINED_NAME_BYTES (NAME_MAX_BYTES / FUNCTION_NAMES_SHOWN - 16)

/* The middle goes, since a template's own name comes after its class's arguments. */
size_t function_name_fit(const char *name, size_t limit, char *fitted)
{
    size_t length = strlen(name), half = (limit - CUT_MARK_BYTES) / 2;
    if (length <= limit) {
        memcpy(fitted, name, length + 1);
        return length;
    }
    struct checksum checksum;
    checksum_start(&checksum);
    checksum_add(&checksum, (const unsigned char *)name, length);
    const char *tail = name + length - half;
    while ((*tail & 0xc0) == 0x80)
        tail++;
    return (size_t)snprintf(fitted, limit + 1, "%.*s...%08x...%s",
                            (int)utf8_clip(name, length, half), name, checksum.value, tail);
}

size_t function_name_qualify(const char *name, const char *place,
                             char qualified[NAME_MAX_BYTES + 1])
{
    size_t place_length = utf8_clip(place, strlen(place), PLACE_BYTES);
    size_t length = function_name_fit(name, NAME_MAX_BYTES - 1 - place_length, qualified);
    return length + (size_t)snprintf(qualified + length, place_length + 2, "@%s", place);
}

char *function_name_join(char *const *names, size_t count)
{
    char first[JOINED_NAME_BYTES + 1], second[JOINED_NAME_BYTES + 1], *joined;
    if (count == 1)
        return strdup(names[0]);
    function_name_fit(names[0], JOINED_NAME_BYTES, first);
    function_name_fit(names[1], JOINED_NAME_BYTES, second);
    return asprintf(&joined, "%s" OR "%s%s", first, second,
                    count > FUNCTION_NAMES_SHOWN ? OR "others" : "") < 0
               ? NULL
               : joined;
}

/* A stub is not the function that it leads to. */
static size_t length_without_place(const char *name, size_t length)
{
    const char *at = memchr(name, '@', length), *end = name + length;
    if (at && (size_t)(end - at) >= strlen(PLT) && memcmp(at, PLT, strlen(PLT)) == 0 &&
        (at + strlen(PLT) == end || at[strlen(PLT)] == '@'))
        at += strlen(PLT);
    return at ? (size_t)(at - name) : length;
}

bool function_name_matches(bool (*matches)(const char *pattern, const char *text, size_t length),
                           const char *pattern, const char *text, size_t length)
{
    if (matches(pattern, text, length))
        return true;
    for (const char *end = text + length;;) {
        const char *next = memmem(text, (size_t)(end - text), OR, strlen(OR));
        size_t whole = (size_t)((next ? next : end) - text);
        size_t bare = length_without_place(text, whole);
        if ((whole < length && matches(pattern, text, whole)) ||
            (bare < whole && matches(pattern, text, bare)))
            return true;
        if (!next)
            return false;
        text = next + strlen(OR);
    }
}
