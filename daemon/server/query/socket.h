/* Connections to the query socket. A connection's next request is not read until it has taken its
 * last reply. Callers: main.c. */
#pragma once

#include "core/util/base.h"

/* Past the first, the longest idle connection of the user who has the most is closed. Past the
 * second, the connection whose reply has waited longest. */
#define MAX_CLIENTS 2048
#define CLIENTS_MAX_UNSENT_BYTES (256 * (uint64_t)MIB)

void clients_start(int socket);

/* As a listener's make_room. */
bool clients_make_room(bool at_any_cost);

void clients_stop(void);
