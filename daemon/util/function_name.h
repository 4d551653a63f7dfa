/* Spells the names of functions so that no two get the same, and matches patterns against those.
 * Callers: the symbolizer, the profile, and all that picks functions by a pattern.
 *
 *   compare@keys.c      one of several of that name, with its source file or its module
 *   parse or scan       code that may be either
 *   head...1a2b3c4d...tail     too long; the digits are a checksum of the whole */
#pragma once

#include "core/format/limits.h"
#include "core/util/base.h"

/* How many names function_name_join spells out. */
#define FUNCTION_NAMES_SHOWN 2

/* Gives the length of `fitted`, which is at most `limit`. That is at least 64. */
size_t function_name_fit(const char *name, size_t limit, char *fitted);

/* Gives the length of `qualified`. */
size_t function_name_qualify(const char *name, const char *place,
                             char qualified[NAME_MAX_BYTES + 1]);

/* A new string for code that has `count` names, of which only those shown are read. NULL if memory
 * is out. */
char *function_name_join(char *const *names, size_t count);

/* Whether `matches` holds for the whole, or for one of the names in it without its place. */
bool function_name_matches(bool (*matches)(const char *pattern, const char *text, size_t length),
                           const char *pattern, const char *text, size_t length);
