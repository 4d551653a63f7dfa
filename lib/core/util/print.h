/* Spells numbers, addresses and times without locale or time zone. Callers: any thread. */
#pragma once

#include "core/util/base.h"

#include <sys/stat.h>

#define PRINT_LOCATION_BYTES 288

/* One line on standard error, which starts with the program's name. */
void print_complaint(const char *program, const char *message);

/* These two write no terminator, give the length, and are safe in signal handlers. The second
 * tells the versions of a file apart where it has no build id, in up to 34 bytes. */
size_t print_hex(char *text, uint64_t value, size_t fewest_digits);
size_t print_file_identity(char *text, const struct stat *status);

/* What a function without a symbol is called, as libc.so.6+0x1f20. `module` is the text of its
 * module's name. */
size_t print_location(char location[PRINT_LOCATION_BYTES], const char *module, size_t module_length,
                      const char *hex, size_t hex_length);

/* As 2026-03-01T12:30:45.123Z. */
#define PRINT_TIME_BYTES 40
void print_time(uint64_t unix_ns, char text[PRINT_TIME_BYTES]);
