/* Finds out how a process that is not our child has ended. Callers: the daemon's loop, and `run`.
 */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* A descriptor that stands for the peer's process, or -1. */
int exit_status_open(int socket, pid_t pid);

/* Whether all its threads are gone. Without a watch that is a guess from the pid. */
bool exit_status_is_over(int pidfd, pid_t pid);

/* The same for a process that was running at that time, maybe under another daemon. Its pid may
 * have gone to another since. */
bool exit_status_is_over_since(pid_t pid, uint64_t unix_ms);

struct exit_status {
    enum {
        EXIT_STATUS_UNKNOWN,
        EXIT_STATUS_RUNS_ON, /* it has called exec, or stopped profiling */
        EXIT_STATUS_EXITED,
        EXIT_STATUS_KILLED,
    } kind;
    int signal;
};

struct exit_status exit_status_from_wait(int status);
struct exit_status exit_status_read(int pidfd, pid_t pid);
