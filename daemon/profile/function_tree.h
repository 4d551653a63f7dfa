/* Mends the call trees of processes whose functions were switched on, from their samples. Callers:
 * profile_finish, once untimed calls have been given to paths.
 *
 * If all were on and some were too hot, probes have not seen who calls whom. Then the paths and
 * times of all functions are those of the samples (function_times.c). Otherwise the probes' tree
 * stands. With all on, it gains the callers that were open before (function_callers.c); and under
 * narrower patterns, the time in which too hot functions were off. */
#pragma once

#include "profile/profile.h"

/* False if memory is out. */
bool function_tree_rebuild(struct profile *profile);
