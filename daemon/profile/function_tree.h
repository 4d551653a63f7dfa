/* Mends the call trees of processes that had all their functions switched on, from their samples.
 * Callers: profile_finish, once untimed calls have been given to paths.
 *
 * If some functions were resting, probes have seen only moments, which they slowed down. Then the
 * paths and times of all functions are those of the samples (function_times.c). Otherwise the
 * probes' tree stands, and gains the callers that were open before (function_callers.c). */
#pragma once

#include "profile/profile.h"

/* False if memory is out. */
bool function_tree_rebuild(struct profile *profile);
