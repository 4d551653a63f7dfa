#include "server/query/json_request.h"

#include "core/format/parse_value.h"
#include "core/util/clock.h"
#include "query/table.h"

#include <cJSON.h>
#include <stdio.h>

#define EXAMPLE "{\"query\":\"report\",\"target\":\"memcached\"}"
#define NUMBER_BYTES 32

static size_t blank_length(const char *line, size_t length)
{
    static const char mark[] = "\xef\xbb\xbf";
    size_t at = 0;
    for (;;) {
        if (at < length && line[at] && strchr(" \t\r\n", line[at]))
            at++;
        else if (length - at >= strlen(mark) && memcmp(line + at, mark, strlen(mark)) == 0)
            at += strlen(mark);
        else
            return at;
    }
}

bool json_request_is_blank(const char *untrusted_line, size_t length)
{
    return blank_length(untrusted_line, length) == length;
}

/* Finds what cJSON would let through: deep nesting, and a zero, at which it cuts a string. */
static bool screen(const char *line, size_t length, struct failure *failure)
{
    bool in_string = false;
    int depth = 0;
    for (size_t at = 0; at < length; at++) {
        char c = line[at];
        if (!c || (in_string && length - at >= 6 && memcmp(line + at, "\\u0000", 6) == 0))
            return fail(failure, "bad_request", "the request holds a zero byte. Leave it out.");
        if (in_string && c == '\\')
            at++;
        else if (c == '"')
            in_string = !in_string;
        else if (!in_string)
            depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (depth > REQUEST_MAX_NESTING)
            return fail(failure, "too_large",
                        "the request nests deeper than %d levels. Send a flat object, such "
                        "as " EXAMPLE ".",
                        REQUEST_MAX_NESTING);
    }
    return true;
}

/* Any plain value as the text that the command line would have for it; NULL for another. */
static char *text_of(cJSON *value)
{
    if (cJSON_IsString(value))
        return value->valuestring;
    if (!cJSON_IsNumber(value) && !cJSON_IsBool(value))
        return NULL;
    /* cJSON frees this field whatever the type. */
    value->valuestring = cJSON_malloc(NUMBER_BYTES);
    if (value->valuestring && cJSON_IsBool(value))
        snprintf(value->valuestring, NUMBER_BYTES, "%s", cJSON_IsTrue(value) ? "true" : "false");
    else if (value->valuestring)
        snprintf(value->valuestring, NUMBER_BYTES, "%.17g", value->valuedouble);
    return value->valuestring;
}

static bool add_target(struct request *request, cJSON *value, struct failure *failure)
{
    char *text = cJSON_IsBool(value) ? NULL : text_of(value);
    if (!text || (cJSON_IsNumber(value) && request_target_kind(text) != TARGET_PID))
        return fail(failure, "bad_request", "`target` is a pid, a name, or an array of them.");
    return request_add_target(request, text, failure);
}

static bool is_key(const cJSON *field, const char *key)
{
    char word[WORD_BYTES];
    return parse_word(field->string, word) && strcmp(word, key) == 0;
}

static bool take_field(struct request *request, cJSON *field, struct failure *failure)
{
    if (is_key(field, "query") || cJSON_IsNull(field))
        return true;
    if (is_key(field, "target") && !cJSON_IsArray(field))
        return add_target(request, field, failure);
    if (is_key(field, "target")) {
        cJSON *element = field->child;
        while (element && add_target(request, element, failure))
            element = element->next;
        return !element;
    }
    const struct query_option *option =
        query_find_option(request->query, field->string, TRANSPORT_SOCKET, failure);
    if (!option)
        return false;
    const char *text = text_of(field);
    return text ? option_set(request, option, text, failure)
                : fail(failure, "bad_request", "`%s` takes one value, not an array or an object.",
                       option->name);
}

bool json_request_parse(const char *untrusted_line, size_t length,
                        struct json_request *json_request, struct failure *failure)
{
    const char *start = untrusted_line + blank_length(untrusted_line, length);
    const char *limit = untrusted_line + length, *end = start;
    json_request->tree = NULL;
    if (length > REQUEST_MAX_BYTES)
        return fail(failure, "too_large",
                    "the request is longer than %zu bytes. End each one with a newline.",
                    REQUEST_MAX_BYTES);
    if (!screen(untrusted_line, length, failure))
        return false;
    json_request->tree = cJSON_ParseWithLengthOpts(start, (size_t)(limit - start), &end, false);
    if (!json_request->tree || !json_request_is_blank(end, (size_t)(limit - end)))
        return fail(failure, "bad_request",
                    "the request is not valid JSON, from byte %ld. Send one object a line, such "
                    "as " EXAMPLE ".",
                    (long)(end - untrusted_line) + 1);

    cJSON *first = cJSON_IsObject(json_request->tree) ? json_request->tree->child : NULL,
          *query = first;
    while (query && !is_key(query, "query"))
        query = query->next;
    if (!query || !cJSON_IsString(query))
        return fail(failure, "bad_request",
                    "the request names no query. Send an object such as " EXAMPLE ".");
    if (!query_start(&json_request->request, query->valuestring, TRANSPORT_SOCKET, failure))
        return false;
    for (cJSON *field = first; field; field = field->next) {
        if (!take_field(&json_request->request, field, failure))
            return false;
    }
    return query_finish(&json_request->request, clock_ns(CLOCK_REALTIME), failure);
}

void json_request_free(struct json_request *json_request)
{
    cJSON_Delete(json_request->tree);
}
