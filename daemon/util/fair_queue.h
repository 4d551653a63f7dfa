/* Lets so many through at a time, and only a part of them for one user. Users take turns. */
#pragma once

#include "core/util/base.h"
#include "util/list.h"

#include <sys/types.h>

/* Further users share the last. */
#define GATE_LANES 64

struct lane {
    uid_t uid;
    uint32_t inside, waiting;
    struct list tickets;
};

/* Set the first two. */
struct gate {
    uint32_t most, most_for_user;
    uint32_t inside, next_lane;
    bool is_opening;
    struct lane lanes[GATE_LANES];
};

/* Set the first two. */
struct ticket {
    void (*enter)(void *context);
    void *context;
    struct list_link link;
    struct lane *lane; /* NULL unless it is waiting or inside */
    bool is_inside;
};

/* Both may let somebody in before they return. A ticket may leave whatever its state. */
void gate_join(struct gate *gate, struct ticket *ticket, uid_t uid);
void gate_leave(struct gate *gate, struct ticket *ticket);

uint32_t gate_waiting(struct gate *gate, uid_t uid);
