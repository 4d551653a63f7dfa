/* Matches names against shell patterns. Callers: any thread. */
#pragma once

#include "core/util/base.h"

/* Whether `text` matches a pattern with *, ?, [a-z], [!a-z] and \ to quote. */
bool glob_matches(const char *pattern, const char *text, size_t length);

/* A function matches with or without its parameters, and a compiler's suffix such as `.isra.0`. */
bool glob_matches_function(const char *pattern, const char *text, size_t length);
