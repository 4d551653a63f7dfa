/* Whether a seccomp filter would kill the host for the calls that only some settings need. A filter
 * cannot be read, so a child makes the calls first. */
#pragma once

#include "core/util/base.h"

/* In the order of the trial: the likeliest to kill comes last. */
enum sandbox_need {
    SANDBOX_WAIT, /* for the child */
    SANDBOX_TIMERS,
    SANDBOX_PEEK,
    SANDBOX_PATCH,
    SANDBOX_SCHEDULE,
    SANDBOX_PERF,
    SANDBOX_NEEDS
};

/* For the collector. Holds a trial if it has filters that have not had one. */
bool sandbox_allows(enum sandbox_need need);

/* What the last call of that found, without looking again. */
bool sandbox_recalls(enum sandbox_need need);

/* Whether that thread has no filters besides those that `sandbox_allows` last saw. */
bool sandbox_covers(uint32_t tid);
