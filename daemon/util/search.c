#include "util/search.h"

#include "core/util/utf8.h"

#include <wctype.h>

/* Upper case, since some letters have two lower ones. A byte that is no character is only itself.
 */
static uint32_t take_character(const char **text, const char *end)
{
    uint32_t code_point;
    size_t length = utf8_decode(*text, (size_t)(end - *text), &code_point);
    uint32_t upper = length ? towupper(code_point) : UINT32_MAX - (unsigned char)**text;
    *text += length ? length : 1;
    return upper;
}

static bool starts_with(const char *text, const char *end, const char *start, const char *start_end)
{
    while (start < start_end) {
        if (text == end || take_character(&text, end) != take_character(&start, start_end))
            return false;
    }
    return true;
}

bool search_finds(const char *search, const char *text, size_t length)
{
    const char *search_end = search + strlen(search);
    for (size_t at = 0; at < length; at++) {
        if (starts_with(text + at, text + length, search, search_end))
            return true;
    }
    return !*search;
}
