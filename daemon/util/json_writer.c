#include "util/json_writer.h"

#include "core/util/print.h"
#include "core/util/utf8.h"

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void put_key(struct json *json, const char *key)
{
    if (json->needs_comma)
        sink_put(json->sink, ",", 1);
    json->needs_comma = true;
    if (!key)
        return;
    sink_put(json->sink, "\"", 1);
    sink_puts(json->sink, key);
    sink_put(json->sink, "\":", 2);
}

struct json json_start(struct sink *sink)
{
    sink_put(sink, "{", 1);
    return (struct json){sink, false};
}

int json_finish(struct json *json)
{
    sink_put(json->sink, "}\n", 2);
    return json->sink->error;
}

void json_open(struct json *json, const char *key, char bracket)
{
    put_key(json, key);
    sink_put(json->sink, &bracket, 1);
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    sink_put(json->sink, &bracket, 1);
    json->needs_comma = true;
}

void json_number(struct json *json, const char *key, uint64_t value)
{
    put_key(json, key);
    sink_put_number(json->sink, value);
}

void json_number_or_null(struct json *json, const char *key, uint64_t value, bool exists)
{
    if (exists)
        json_number(json, key, value);
    else
        json_string(json, key, NULL);
}

void json_verbatim(struct json *json, const char *key, const char *value)
{
    put_key(json, key);
    sink_puts(json->sink, value);
}

void json_bool(struct json *json, const char *key, bool value)
{
    put_key(json, key);
    sink_puts(json->sink, value ? "true" : "false");
}

void json_text(struct json *json, const char *key, const char *text, size_t length)
{
    put_key(json, key);
    sink_puts(json->sink, text ? "\"" : "null");
    if (!text)
        return;
    size_t plain_from = 0;
    for (size_t at = 0, bytes; at < length; at += bytes) {
        uint32_t code_point = 0;
        bytes = utf8_decode(text + at, length - at, &code_point);
        bool is_syntax = code_point == '"' || code_point == '\\';
        /* JSON is printed on terminals too. */
        if (bytes && !is_syntax && !utf8_is_control(code_point) &&
            !(code_point == '<' && json->is_in_html))
            continue;
        sink_put(json->sink, text + plain_from, at - plain_from);
        if (!bytes)
            sink_printf(json->sink, "\\\\x%02x", (unsigned char)text[at]);
        else
            sink_printf(json->sink, is_syntax ? "\\%c" : "\\u%04x", code_point);
        bytes += !bytes;
        plain_from = at + bytes;
    }
    sink_put(json->sink, text + plain_from, length - plain_from);
    sink_put(json->sink, "\"", 1);
}

void json_string(struct json *json, const char *key, const char *string)
{
    json_text(json, key, string, string ? strlen(string) : 0);
}

void json_time(struct json *json, const char *key, uint64_t unix_ns)
{
    char text[PRINT_TIME_BYTES];
    print_time(unix_ns, text);
    json_string(json, key, text);
}

void json_notice(struct json *json, const char *key, const char *code, const char *message)
{
    json_open(json, key, '{');
    json_string(json, "code", code);
    json_string(json, "message", message);
    json_close(json, '}');
}

void json_microseconds(struct json *json, const char *key, uint64_t ns)
{
    const char fraction[] = {'.', (char)('0' + ns / 100 % 10), (char)('0' + ns / 10 % 10),
                             (char)('0' + ns % 10)};
    json_number(json, key, ns / NS_PER_US);
    sink_put(json->sink, fraction, sizeof fraction);
}

void json_difference(struct json *json, const char *key, uint64_t plus, uint64_t minus)
{
    put_key(json, key);
    sink_puts(json->sink, plus < minus ? "-" : "");
    json->needs_comma = false;
    json_number(json, NULL, plus < minus ? minus - plus : plus - minus);
}

void json_base64(struct json *json, const char *key, const unsigned char *bytes, size_t length)
{
    put_key(json, key);
    sink_put(json->sink, "\"", 1);
    for (size_t at = 0; at < length; at += 3) {
        size_t count = min_u64(length - at, 3);
        uint32_t group = 0;
        char digits[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i <= count; i++)
            digits[i] = base64_digits[group >> (18 - 6 * i) & 63];
        sink_put(json->sink, digits, sizeof digits);
    }
    sink_put(json->sink, "\"", 1);
}

size_t json_decode_base64(char *text)
{
    unsigned char values_plus_one[256] = {0};
    for (unsigned char i = 0; i < 64; i++)
        values_plus_one[(unsigned char)base64_digits[i]] = (unsigned char)(i + 1);
    size_t length = 0;
    uint32_t group = 0, bits = 0;
    for (const char *at = text; values_plus_one[(unsigned char)*at]; at++) {
        group = group << 6 | (values_plus_one[(unsigned char)*at] - 1U);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            text[length++] = (char)(group >> bits);
        }
    }
    return length;
}
