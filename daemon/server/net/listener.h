/* Accepts connections. libuv's own listener would drop them unseen when descriptors run out.
 * Callers: the loop. */
#pragma once

#include "server/net/peer.h"

#include <uv.h>

struct listener {
    /* Takes the socket over. */
    void (*admit)(int socket, const struct peer *peer);
    /* Closes idle connections until the budget holds, and with `at_any_cost` at least one. False
     * if it could not. */
    bool (*make_room)(bool at_any_cost);
    int socket;
    bool (*is_busy)(void); /* if set and true, only listener_catch_up admits anybody */
    uv_poll_t poll;
    uv_timer_t pause;
};

/* Set the first four fields before. */
void listener_start(struct listener *listener);

/* Admits those who are waiting now. */
void listener_catch_up(struct listener *listener);

void listener_close(struct listener *listener);

/* How many descriptors connections may hold, under the limit as it is now. */
uint64_t listener_descriptor_budget(void);
