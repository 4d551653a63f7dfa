/* The list from which `top` picks everything, a name or a process to watch. Callers: top.c. */
#pragma once

#include "text/grid.h"
#include "util/blob.h"

struct choice {
    char target[2 * LABEL_BYTES]; /* empty for everything */
    struct process_info info;     /* of a process; for a name, `pid` is 0 */
};

/* All zero is empty. Free `choices.at`. */
struct picker {
    ARRAY(struct choice) choices;
};

/* From a snapshot of every process. */
int picker_fill(struct picker *picker, struct blob *snapshot);

/* A line of titles, and one for each choice. */
int picker_put(const struct picker *picker, const struct screen *screen);
