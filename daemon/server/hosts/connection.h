/* Accepts hosts and reads their messages, from the greeting to the hang-up. Callers: the loop. */
#pragma once

#include "server/net/runtime_dir.h"

void connections_start(const struct runtime_dir *folder, bool (*make_room)(bool at_any_cost));

/* Takes in every greeting that has been sent so far. */
void connections_catch_up(void);

/* Lets go of every host, once those that have hung up have their last snapshots. */
void connections_stop(void);

/* If one is under way, another follows it. */
void dump_all_start(void);
