/* Writes JSON as it goes. cJSON would hold a whole reply as a tree, and misprints integers from
 * 10^15 up. Callers: any thread. */
#pragma once

#include "core/util/sink.h"

struct json {
    struct sink *sink;
    bool needs_comma;
    bool is_in_html; /* where no < may stand */
};

struct json json_start(struct sink *sink);
int json_finish(struct json *json);

/* `key` is NULL inside an array. `bracket` is that of an object or an array. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

void json_number(struct json *json, const char *key, uint64_t value);
void json_number_or_null(struct json *json, const char *key, uint64_t value, bool exists);
void json_bool(struct json *json, const char *key, bool value);

/* Takes any bytes. One that is not part of valid UTF-8 becomes the four characters \xNN. For
 * both, NULL gives null. */
void json_text(struct json *json, const char *key, const char *text, size_t length);
void json_string(struct json *json, const char *key, const char *string);

/* A value that is JSON already. */
void json_verbatim(struct json *json, const char *key, const char *value);

/* RFC 3339, in UTC. */
void json_time(struct json *json, const char *key, uint64_t unix_ns);

/* An error or a warning. */
void json_notice(struct json *json, const char *key, const char *code, const char *message);

/* Nanoseconds as microseconds with a fraction. */
void json_microseconds(struct json *json, const char *key, uint64_t ns);

/* `plus` less `minus`, which may be negative. */
void json_difference(struct json *json, const char *key, uint64_t plus, uint64_t minus);

void json_base64(struct json *json, const char *key, const unsigned char *bytes, size_t length);

/* Decodes in place, and gives the new length. Stops at the first character that is not a digit. */
size_t json_decode_base64(char *text);
