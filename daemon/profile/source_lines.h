/* A profile's lines of source, each with the calls that it was inlined through. Callers: all that
 * reads a profile. */
#pragma once

#include "util/array.h"
#include "util/hash_index.h"

/* A line's id is its index plus one, and 0 is none. A caller comes before what it calls. */
struct inlined_line {
    uint32_t function, file; /* names */
    uint32_t number, caller;
};

/* All zero is empty. */
struct source_lines {
    ARRAY(struct inlined_line) list;
    struct hash_index lookup;
};

/* The id of that line, added if need be. NONE if memory is out. */
uint32_t source_lines_intern(struct source_lines *lines, struct inlined_line wanted);

static inline const struct inlined_line *source_lines_at(const struct source_lines *lines,
                                                         uint32_t id)
{
    return id ? &lines->list.at[id - 1] : NULL;
}

void source_lines_free(struct source_lines *lines);
