/* Admits so many jobs at a time, and only some for one user. Users are served in rotation.
 * Callers: the daemon's loop. */
#pragma once

#include "core/util/base.h"
#include "util/list.h"

#include <sys/types.h>

/* Further users share the last. */
#define FAIR_QUEUE_USERS 64

struct user_queue {
    uid_t uid;
    uint32_t inside, waiting;
    struct list tickets;
};

/* Set the first two. */
struct fair_queue {
    uint32_t most, most_for_user;
    uint32_t inside, next_user;
    bool is_opening;
    struct user_queue users[FAIR_QUEUE_USERS];
};

/* Set the first two. */
struct ticket {
    void (*enter)(void *context);
    void *context;
    struct list_link link;
    struct user_queue *user; /* NULL unless it is waiting or inside */
    bool is_inside;
};

/* Both may let somebody in before they return. A ticket may leave whatever its state. */
void fair_queue_join(struct fair_queue *queue, struct ticket *ticket, uid_t uid);
void fair_queue_leave(struct fair_queue *queue, struct ticket *ticket);

uint32_t fair_queue_waiting(struct fair_queue *queue, uid_t uid);
