/* The list from which `top` chooses what to watch: everything, each name, and each process. */
#pragma once

#include "text/grid.h"
#include "util/blob.h"

struct choice {
    char target[LABEL_BYTES]; /* empty for everything */
    struct facts facts;       /* of a process; for a name, `pid` is 0 */
};

/* All zero is empty. Free `choices.at`. */
struct chooser {
    ARRAY(struct choice) choices;
};

/* From a snapshot of every process. */
int chooser_fill(struct chooser *chooser, struct blob *snapshot);

/* A line of titles, and one for each choice. */
int chooser_put(const struct chooser *chooser, const struct screen *screen);
