#include "runtime/record/cxx_name.h"

#include <stdbool.h>
#include <string.h>

static bool is_word(char c)
{
    return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c & 0x80;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The place after the bracket that closes the one at `at`. */
static const char *after_group(const char *at)
{
    int round = 0, angle = 0;
    do {
        round += (*at == '(') - (*at == ')');
        angle += round ? 0 : (*at == '<') - (*at == '>');
    } while (*++at && (round > 0 || angle > 0));
    return at;
}

/* What follows a parameter list when the function encloses a lambda or a local class. */
static const char *inner_scope(const char *at)
{
    at += starts_with(at, " const") ? strlen(" const") : 0;
    return starts_with(at, "::") ? at : NULL;
}

const char *cxx_name(const char *signature, size_t *length)
{
    const char *start = signature, *at = signature;
    while (*at && !starts_with(at, " [")) {
        if (starts_with(at, "operator") && !is_word(at[8]) && (at == start || !is_word(at[-1]))) {
            at += starts_with(at, "operator()") ? strlen("operator()") : strlen("operator");
            at += strcspn(at, "(");
        } else if (*at == '<' || starts_with(at, "decltype(") || starts_with(at, "decltype (")) {
            at = after_group(at + strcspn(at, "<("));
        } else if (*at == '(' && at == start && (at[1] == '*' || at[1] == '&')) {
            start = at += 2; /* it returns a pointer to a function or an array */
        } else if (*at == '(') {
            const char *inner = inner_scope(after_group(at));
            if (!inner)
                break;
            at = inner;
        } else if (strchr(" *&", *at++)) {
            start = at;
        }
    }
    if (at == start)
        return signature;
    *length = (size_t)(at - start);
    return start;
}
