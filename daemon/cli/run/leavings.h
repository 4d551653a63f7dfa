/* The temporary folder in which a command's processes leave their last snapshots. Callers: `run`.
 */
#pragma once

#include "util/failure.h"

#include <sys/types.h>

/* Gives its path, or NULL. */
const char *leavings_open(struct failure *failure);

/* Moves the snapshots into the results, and makes them from the segments of those that have left
 * none. Until the last time, those stay that are of a crash which may yet be survived. The last
 * gives the first error of all. */
void leavings_collect(pid_t command);
int leavings_collect_last(pid_t command, int wait_status);

/* Whether any of those had noted where it crashed. */
bool leavings_had_crash(void);

/* Whether that process's is waiting there. */
bool leavings_has(pid_t pid);

void leavings_close(void);
