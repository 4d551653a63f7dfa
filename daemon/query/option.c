#include "query/option.h"

#include "core/format/host_protocol.h"
#include "core/format/parse_value.h"
#include "export/formats.h"

#include <stdio.h>

#define READER(name)                                                              \
    bool option_##name(void *field, const char *value,                            \
                       __attribute__((unused)) const struct query_option *option, \
                       __attribute__((unused)) struct failure *failure)

const char *const option_details[] = {"facts", "totals", "all", "stacks"};

struct word {
    char text[WORD_BYTES];
};

/* Empty if it is too long. */
static struct word word_of(const char *value)
{
    struct word word = {""};
    parse_word(value, word.text);
    return word;
}

struct option_name option_name(const struct query_option *option, enum transport transport)
{
    struct option_name name;
    snprintf(name.text, sizeof name.text, "%s", option->name);
    for (char *gap; transport == TRANSPORT_COMMAND_LINE && (gap = strchr(name.text, '_'));)
        *gap = '-';
    return name;
}

READER(switch)
{
    return parse_switch(value, field) ||
           fail(failure, "bad_request", "`%s` is true or false, not \"%.100s\".", option->name,
                value);
}

READER(text)
{
    *(const char **)field = value;
    return true;
}

/* It is worked out later, together with the other end of its range. */
READER(time)
{
    return option_text(field, value, option, failure);
}

READER(pattern)
{
    *(const char **)field = value;
    return strlen(value) < PROTOCOL_TEXT_BYTES ||
           fail(failure, "bad_request", "the pattern is too long. Keep it under %d bytes.",
                PROTOCOL_TEXT_BYTES);
}

READER(count)
{
    struct word word = word_of(value);
    const char *digits = word.text + (word.text[0] == '+');
    *(uint64_t *)field = strtoull(digits, NULL, 10);
    return (digits[0] && !digits[strspn(digits, "0123456789")]) ||
           fail(failure, "bad_request",
                "cannot read the %s \"%.100s\". Give a whole number, such as 20.",
                option->letter ? option->name : "number of calls", value);
}

#define COLUMNS "self, total, calls, untimed, open, min, mean, p50, p90, p99, p999, p9999, max"

/* The share is of self time in one table and of the total in another, as is the default. */
READER(sort)
{
    return (*(enum column *)field = column_named(value)) ||
           strcmp(word_of(value).text, "share") == 0 ||
           fail(failure, "bad_request", "cannot sort by \"%.100s\". Use one of: " COLUMNS ", name.",
                value);
}

READER(metric)
{
    enum column column = *(enum column *)field = column_named(value);
    return (column && column != COLUMN_NAME) ||
           fail(failure, "bad_request", "cannot compare by \"%.100s\". Use one of: " COLUMNS ".",
                value);
}

READER(rise)
{
    struct word word = word_of(value);
    uint64_t *ppm = field;
    const char *unit = parse_decimal(word.text, ppm);
    *ppm /= 100;
    /* A bare 0.1 is a tenth to some, and a thousandth to others. */
    return (unit && (strcmp(unit, "%") == 0 || strcmp(unit, "percent") == 0 ||
                     (!*unit && (!*ppm || *ppm >= 10000)))) ||
           fail(failure, "bad_request",
                "cannot read the allowed rise \"%.100s\". Give it in percent, with the sign: 10%% "
                "or 0.5%%.",
                value);
}

/* A bare number is seconds. */
static bool parse_time(const char *value, uint64_t *ns)
{
    char seconds[WORD_BYTES];
    snprintf(seconds, sizeof seconds, "%ss", value);
    return time_parse_duration(value, ns) || time_parse_duration(seconds, ns);
}

READER(interval)
{
    uint64_t *ns = field;
    return (parse_time(value, ns) && *ns >= 100 * NS_PER_MS && *ns <= 3600 * NS_PER_S) ||
           fail(failure, "bad_request",
                "cannot use the interval \"%.100s\". Give a time from 100ms to 1h.", value);
}

READER(duration)
{
    uint64_t *ns = field;
    return (parse_time(value, ns) && *ns) ||
           fail(failure, "bad_request",
                "cannot use the time \"%.100s\". Give one such as 30s, 5m or 1h30m.", value);
}

READER(detail)
{
    enum detail *detail = field;
    for (*detail = 0; *detail < COUNT_OF(option_details); ++*detail) {
        if (strcmp(word_of(value).text, option_details[*detail]) == 0)
            return true;
    }
    return fail(failure, "bad_request", "`detail` is facts, totals, all or stacks, not \"%.100s\".",
                value);
}

READER(budget)
{
    *(const char **)field = value;
    return parse_budget(value, &(uint32_t){0}) || fail(failure, "bad_request",
                                                       "cannot read the budget \"%.100s\". Give a "
                                                       "share up to 100%%, such as 5%%, or exact.",
                                                       value);
}

READER(rate)
{
    *(const char **)field = value;
    return parse_rate(value, &(uint32_t){0}) ||
           fail(failure, "bad_request",
                "cannot read the sampling rate \"%.100s\". Give samples a second from 0 to %d, "
                "such as 99.",
                value, SAMPLE_MAX_HZ);
}

READER(heap)
{
    *(const char **)field = value;
    return parse_heap(value, &(uint32_t){0}) || fail(failure, "bad_request",
                                                     "cannot read heap=%.100s. Give on, off, or "
                                                     "the bytes between samples, from 1K to 1G.",
                                                     value);
}

/* With or without the s of a plural. */
static bool is_word(const char *value, const char *name)
{
    struct word word = word_of(value);
    return strncmp(word.text, name, strlen(name)) == 0 &&
           !word.text[strlen(name) + strspn(word.text + strlen(name), "s")];
}

READER(dimension)
{
    static const char *const names[DIMENSIONS] = {"function", "module", "thread",
                                                  "scope",    "line",   "holder"};
    enum dimension *dimension = field;
    for (*dimension = 0; *dimension < DIMENSIONS; ++*dimension) {
        if (is_word(value, names[*dimension]))
            return true;
    }
    return fail(
        failure, "bad_request",
        "cannot count by \"%.100s\". Use one of: function, line, module, thread, scope, holder.",
        value);
}

READER(sample_kind)
{
    char known[FAILURE_LIST_BYTES] = "";
    uint32_t *kind = field;
    for (*kind = 0; sample_kinds[*kind].name; ++*kind) {
        if (!sample_kinds[*kind].pprof_route)
            continue;
        if (is_word(value, sample_kinds[*kind].name))
            return true;
        failure_list(known, "", sample_kinds[*kind].name);
    }
    return fail(failure, "bad_request", "there is no kind of sample \"%.100s\". Use one of: %s.",
                value, known);
}

READER(format)
{
    return (*(const struct format **)field = export_find(value, false, failure));
}
