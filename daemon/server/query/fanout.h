/* Collects the snapshots of a selection. A host that ends meanwhile gives its last one, so each
 * process is counted once. */
#pragma once

#include "server/hosts/targets.h"

struct gathering {
    /* May be called before gather_start returns. */
    void (*done)(struct gathering *gathering);
    void *context;
    enum detail detail;
    bool live_only;

    struct blob **snapshots; /* hosts in the order they attached, then the ended, latest first */
    size_t count;

    struct gathered_part *parts;
    size_t waiting;
};

/* Set the first four fields before. False if memory is out, and `done` will not be called. */
bool gather_start(struct gathering *gathering, const struct selection *selection);

void gather_free(struct gathering *gathering);
