/* The messages between the symbolizer and its child, in the envelope of host_protocol.h. Callers:
 * both. */
#pragma once

#include "core/format/host_protocol.h"

#define SYMBOLIZER_FLAG "--look-up-symbols"
/* Where distributions put what dwz has taken out of several debug files. */
#define SHARED_DEBUG_FOLDER "/usr/lib/debug/.dwz/"

enum child_message {
    /* To the child: a file with a snapshot, a live host's pid or 0 as the value, and as the serial
     * the lines that are wanted. The answer's value says whether
     * the file now holds a better snapshot. */
    CHILD_SNAPSHOT = 1,
    /* From the child, with a module's identity as the text. The answer has a file if there is one.
     */
    CHILD_MODULE,
    CHILD_DEBUG_FILE,
    CHILD_KERNEL,
    CHILD_VDSO,
    CHILD_SHARED_DEBUG_FILE, /* the text is a path in SHARED_DEBUG_FOLDER */
};

/* For which frames. Lines cost far more than names. */
enum lines_wanted { LINES_OF_NAMELESS, LINES_OF_ALL, LINES_OF_NONE };

/* What the child may do besides reading what it is sent. It can never write, run or connect. */
enum child_rights {
    CHILD_OPENS_NOTHING,
    CHILD_READS_AS_USER,
    CHILD_READS_ALL,
};
