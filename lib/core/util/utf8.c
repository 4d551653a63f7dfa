#include "core/util/utf8.h"

#include <inttypes.h>
#include <stdio.h>

static bool continues(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

size_t utf8_decode(const char *text, size_t length, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t value = (unsigned char)text[0];
    size_t bytes = value < 0x80 ? 1 : value < 0xc0 ? 0 : value < 0xe0 ? 2 : value < 0xf0 ? 3 : 4;
    if (!bytes || bytes > length || value >= 0xf8)
        return 0;
    if (bytes > 1)
        value &= 0x7fU >> bytes;
    for (size_t i = 1; i < bytes; i++) {
        if (!continues(text[i]))
            return 0;
        value = value << 6 | ((unsigned char)text[i] & 0x3fU);
    }
    *code_point = value;
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < smallest[bytes] || value > 0x10ffff || is_surrogate ? 0 : bytes;
}

size_t utf8_clip(const char *text, size_t length, size_t limit)
{
    if (length <= limit)
        return length;
    size_t end = limit;
    while (end && limit - end < 3 && continues(text[end]))
        end--;
    return end;
}

bool utf8_is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

size_t utf8_escape_first(const char *text, size_t length, char shown[UTF8_ESCAPE_BYTES])
{
    uint32_t code_point = 0;
    size_t bytes = utf8_decode(text, length, &code_point);
    if (bytes && !utf8_is_control(code_point)) {
        memcpy(shown, text, bytes);
        shown[bytes] = '\0';
    } else if (bytes > 1) {
        snprintf(shown, UTF8_ESCAPE_BYTES, "\\u%04" PRIx32, code_point);
    } else if (*text == '\n' || *text == '\t' || *text == '\r') {
        snprintf(shown, UTF8_ESCAPE_BYTES, "\\%c", *text == '\n' ? 'n' : *text == '\t' ? 't' : 'r');
    } else {
        snprintf(shown, UTF8_ESCAPE_BYTES, "\\x%02x", (unsigned char)*text);
    }
    return bytes ? bytes : 1;
}

size_t utf8_escape(const char *text, size_t length, char *shown)
{
    char *end = shown;
    *end = '\0';
    for (size_t at = 0; at < length; end += strlen(end))
        at += utf8_escape_first(text + at, length - at, end);
    return (size_t)(end - shown);
}

void utf8_put_escaped(struct sink *sink, const char *text, size_t length)
{
    char shown[UTF8_ESCAPE_BYTES];
    for (size_t at = 0; at < length;) {
        at += utf8_escape_first(text + at, length - at, shown);
        sink_puts(sink, shown);
    }
}

size_t utf8_make_valid(const char *text, size_t length, char *valid)
{
    char *end = valid;
    for (size_t at = 0; at < length;) {
        uint32_t code_point;
        size_t bytes = utf8_decode(text + at, length - at, &code_point);
        end = mempcpy(end, bytes ? text + at : "\\x", bytes ? bytes : 2);
        for (int shift = 4; !bytes && shift >= 0; shift -= 4)
            *end++ = "0123456789abcdef"[(unsigned char)text[at] >> shift & 15];
        at += max_u64(bytes, 1);
    }
    return (size_t)(end - valid);
}
