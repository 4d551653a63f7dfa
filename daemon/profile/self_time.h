/* Works out self and idle times from the totals, and makes each path hold its children. */
#pragma once

#include "profile/call_paths.h"
#include "profile/name_table.h"

/* A base's total becomes that of its roots. Spans overlap, so they are in no other total and have
 * no self time. */
void self_time_settle(struct paths *paths, const struct name_table *scopes);
