/* The temporary folder in which a command's processes leave their last snapshots. Callers: `run`.
 */
#pragma once

#include "util/failure.h"

#include <sys/types.h>

/* Gives its path, or NULL. */
const char *leavings_open(struct failure *failure);

/* Moves the snapshots into the results. Until the last time, those stay that are of a crash which
 * may yet be survived. Gives the first error so far. */
int leavings_collect(pid_t command, bool is_last);

/* Whether any of those had noted where it crashed. */
bool leavings_had_crash(void);

/* Whether that process's is waiting there. */
bool leavings_has(pid_t pid);

/* Makes the command's from its segment, if it has left none and `segment` is not -1. */
void leavings_replay(pid_t command, int segment, int wait_status);

void leavings_close(void);
