/* A line of source, as the debug information gives it. Callers: the symbolizer's child. */
#pragma once

#include "core/util/base.h"

/* The strings are the caller's to free. */
struct source_line {
    char *function; /* NULL for the outermost, which has the symbol's name */
    char *file;
    uint32_t number;
};
