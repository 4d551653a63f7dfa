/* Finds out how a process that is not our child has ended. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* A descriptor that stands for the peer's process, or -1. */
int fate_watch(int socket, pid_t pid);

/* Whether all its threads are gone. Without a watch that is a guess from the pid. */
bool fate_is_over(int watch, pid_t pid);

struct fate {
    enum {
        FATE_UNKNOWN,
        FATE_RUNS_ON, /* it has called exec, or stopped profiling */
        FATE_EXITED,
        FATE_KILLED,
    } kind;
    int signal;
};

struct fate fate_of(int watch, pid_t pid);
