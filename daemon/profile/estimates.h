/* Turns the paths' weights into estimates that agree with the exact counts. Callers: finish.c,
 * and the history's time series. */
#pragma once

#include "profile/profile.h"

/* Shares out each thread's untimed calls of a name among its paths, in place of what the weights
 * added up to, and gives those paths their errors. Call once, when all snapshots have been added
 * and subtracted. These two give false if memory is out. */
bool estimates_assign(struct profile *profile);

/* In the merged tree, before it is settled: assigns the calls of threads that timed none of a name,
 * as the other threads' were. */
bool estimates_assign_rest(struct profile *profile);

/* Last, in either of the profile's trees: corrects each total by the ticks that fell in its untimed
 * calls, and settles the tree. */
void estimates_finish(const struct profile *profile, struct paths *paths);
