/* Starts a command as a shell would have, and follows it to its end. Callers: run.c. */
#pragma once

#include "request/request.h"

#include <sys/types.h>

struct spawn {
    pid_t pid;
    int wait_status;
    pid_t survivor; /* a descendant that runs on, or 0 */
    bool is_sampled, has_crashes;
    int error; /* for which some of the results are missing */
};

/* Afterwards the results have all that its processes have left. */
bool spawn_run(const struct request *request, struct spawn *spawn, struct failure *failure);
