/* Connections to the query socket. Each has one request under way at a time, and its next one is
 * not read until the reply has been taken. */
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
