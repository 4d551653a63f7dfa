/* Decodes UTF-8, and escapes users' bytes for terminals and JSON. Callers: any thread. */
#pragma once

#include "core/util/sink.h"

/* The length of the valid UTF-8 sequence at the start of `text`, or 0. `length` is at least 1. */
size_t utf8_decode(const char *text, size_t length, uint32_t *code_point);

/* The longest prefix of at most `limit` bytes that does not end inside a character. */
size_t utf8_clip(const char *text, size_t length, size_t limit);

/* True for controls, line separators, and the marks that reorder the text around them. */
bool utf8_is_control(uint32_t code_point);

/* The most that one character becomes in utf8_escape_first, with its terminator. */
#define UTF8_ESCAPE_BYTES 12

/* Shows the first character of `text` so that no terminal can act on it: controls and invalid
 * bytes become escapes such as \n and \xff. Gives the number of bytes that it took. */
size_t utf8_escape_first(const char *text, size_t length, char shown[UTF8_ESCAPE_BYTES]);

/* All of it, into four times its length and UTF8_ESCAPE_BYTES more. Gives the new length. */
size_t utf8_escape(const char *text, size_t length, char *shown);
void utf8_put_escaped(struct sink *sink, const char *text, size_t length);

/* Copies valid UTF-8, and writes each other byte as \xNN, in up to four times the length. Gives the
 * new length. */
size_t utf8_make_valid(const char *text, size_t length, char *valid);
