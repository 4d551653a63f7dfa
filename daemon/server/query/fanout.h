/* Collects the snapshots of many hosts. One that ends meanwhile gives its last, so each process
 * counts once. Callers: scheduler.c. */
#pragma once

#include "server/hosts/targets.h"

struct fanout {
    /* May be called before fanout_start returns. */
    void (*done)(struct fanout *fanout);
    void *context;
    enum detail detail;
    bool live_only;

    struct blob **snapshots; /* hosts in the order they attached, then the ended, latest first */
    size_t count;

    struct fanout_part *parts;
    size_t waiting;
};

/* Set the first four fields before. False if memory is out, and `done` will not be called. */
bool fanout_start(struct fanout *fanout, const struct selection *selection);

void fanout_free(struct fanout *fanout);
