/* Works out how a command is to be profiled, and sets the environment for that. Callers: run.c. */
#pragma once

#include "request/request.h"

/* The exit statuses that a shell gives. */
enum { LAUNCH_NOT_EXECUTABLE = 126, LAUNCH_NOT_FOUND = 127 };

struct launch {
    char path[PATH_BYTES];
    uint32_t hz; /* at which it is to be sampled */
    bool is_preloaded;
    bool may_use_perf;
};

/* Each of its processes that has the library will write PID.ringprof into `folder` at exit. */
bool launch_prepare(const struct request *request, const char *folder, struct launch *launch,
                    struct failure *failure);
