/* A host's connection, from its greeting to its hang-up. */
#pragma once

#include "server/net/runtime_dir.h"

void connections_start(const struct runtime_dir *folder, bool (*make_room)(bool at_any_cost));

/* Takes in every greeting that has been sent so far. */
void connections_catch_up(void);

/* Lets go of every host, once those that have hung up have their last snapshots. */
void connections_stop(void);
