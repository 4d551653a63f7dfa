/* Starts a command with the library preloaded, and waits for it. Callers: run.c. */
#pragma once

#include "request/request.h"

#include <sys/types.h>

struct spawn {
    pid_t pid;
    int wait_status;
    pid_t survivor; /* a descendant that runs on, or 0 */
    int segment;    /* its memory segment, for when it ends without writing a snapshot; or -1 */
};

/* Each of its processes writes PID.ringprof into `folder` at exit. */
bool spawn_run(const struct request *request, const char *folder, struct spawn *spawn,
               struct failure *failure);
