#include "core/util/glob.h"

#include "core/util/utf8.h"

static size_t next_character(const char *text, size_t length, uint32_t *code_point)
{
    size_t bytes = utf8_decode(text, length, code_point);
    if (!bytes)
        *code_point = (unsigned char)*text;
    return bytes ? bytes : 1;
}

/* The pattern after its first element if that matches `wanted`, or NULL. */
static const char *match_one(const char *pattern, uint32_t wanted)
{
    uint32_t low, high;
    if (*pattern == '?')
        return pattern + 1;
    bool negated = *pattern == '[' && (pattern[1] == '!' || pattern[1] == '^');
    const char *at = pattern + 1 + negated;
    const char *close = *pattern == '[' && *at ? strchr(at + 1, ']') : NULL;
    if (!close) {
        pattern += *pattern == '\\' && pattern[1];
        size_t bytes = next_character(pattern, strnlen(pattern, 4), &low);
        return *pattern && low == wanted ? pattern + bytes : NULL;
    }
    bool found = false;
    while (at < close) {
        at += next_character(at, (size_t)(close - at), &low);
        high = low;
        if (*at == '-' && at + 1 < close)
            at += 1 + next_character(at + 1, (size_t)(close - at - 1), &high);
        found |= wanted >= low && wanted <= high;
    }
    return found != negated ? close + 1 : NULL;
}

bool glob_matches(const char *pattern, const char *text, size_t length)
{
    const char *after_star = NULL;
    size_t at = 0, retry_at = 0;
    uint32_t code_point;
    while (at < length) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry_at = at;
            continue;
        }
        at += next_character(text + at, length - at, &code_point);
        pattern = match_one(pattern, code_point);
        if (pattern)
            continue;
        if (!after_star)
            return false;
        pattern = after_star;
        at = retry_at += next_character(text + retry_at, length - retry_at, &code_point);
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

bool glob_matches_function(const char *pattern, const char *text, size_t length)
{
    const char *end = memrchr(text, '(', length);
    end = end ? end : memchr(text, '.', length);
    return glob_matches(pattern, text, length) ||
           (end && glob_matches(pattern, text, (size_t)(end - text)));
}
