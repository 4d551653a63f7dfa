/* What can be told of a program from its file. */
#pragma once

#include "core/util/base.h"

struct program {
    bool is_static;   /* no loader would preload anything into it */
    bool has_library; /* libringprof is linked into the file itself */
};

/* All false for a script, or a file that cannot be read. */
struct program program_examine(const char *path);
