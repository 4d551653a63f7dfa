/* Tells from a program's file whether it is static, and has the library. Callers: `doctor` and
 * `run`. */
#pragma once

#include "core/util/base.h"

struct elf_file {
    bool is_static;   /* no loader would preload anything into it */
    bool has_library; /* libringprof is linked into the file itself */
    bool calls_hooks; /* it was built with -finstrument-functions */
};

/* All false for a script, or a file that cannot be read. */
struct elf_file elf_inspect(const char *path);
