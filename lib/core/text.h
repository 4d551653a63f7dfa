/* Users' bytes as text, and times as text, without locale or time zone. */
#pragma once

#include "core/facts.h"
#include "core/sink.h"

#include <sys/stat.h>

#define TEXT_PLACE_BYTES 288

/* The length of the valid UTF-8 sequence at the start of `text`, or 0. `length` is at least 1. */
size_t text_decode(const char *text, size_t length, uint32_t *code_point);

/* The longest prefix of at most `limit` bytes that does not end inside a character. */
size_t text_clip(const char *text, size_t length, size_t limit);

/* True for controls, line separators, and the marks that reorder the text around them. */
bool text_acts(uint32_t code_point);

/* The most that one character becomes in text_show, with its terminator. */
#define TEXT_SHOWN_BYTES 12

/* Shows the first character of `text` so that no terminal can act on it: controls and invalid
 * bytes become escapes such as \n and \xff. Gives the number of bytes that it took. */
size_t text_show(const char *text, size_t length, char shown[TEXT_SHOWN_BYTES]);

/* All of it, into four times its length and TEXT_SHOWN_BYTES more. Gives the new length. */
size_t text_show_all(const char *text, size_t length, char *shown);
void text_put_shown(struct sink *sink, const char *text, size_t length);

/* Copies valid UTF-8, and writes each other byte as \xNN, in up to four times the length. Gives the
 * new length. */
size_t text_make_valid(const char *text, size_t length, char *valid);

/* One line on standard error, which starts with the program's name. */
void text_complain(const char *program, const char *message);

/* Whether `text` matches a pattern with *, ?, [a-z], [!a-z] and \ to quote. */
bool text_matches(const char *pattern, const char *text, size_t length);

/* These two write no terminator, give the length, and are safe in signal handlers. The second
 * tells the versions of a file apart where it has no build id, in up to 34 bytes. */
size_t text_hex(char *text, uint64_t value, size_t fewest_digits);
size_t text_file_identity(char *text, const struct stat *status);

/* What a function without a symbol is called, as libc.so.6+0x1f20. `module` is the text of its
 * module's name. */
size_t text_place(char place[TEXT_PLACE_BYTES], const char *module, size_t module_length,
                  const char *hex, size_t hex_length);

/* As 2026-03-01T12:30:45.123Z. */
#define TEXT_TIME_BYTES 40
void text_time(uint64_t unix_ns, char text[TEXT_TIME_BYTES]);

/* As FOLDER/NAME-PID-20260301T123045.123Z.ringprof. */
int text_dump_path(const char *folder, const struct facts *facts, char path[PATH_BYTES]);
