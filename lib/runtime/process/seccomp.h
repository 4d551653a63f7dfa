/* Finds out whether a seccomp filter would kill the host for an optional system call. A filter
 * cannot be read, so a child makes the calls first. Callers: the collector. */
#pragma once

#include "core/util/base.h"

/* In the order of the trial: the likeliest to kill comes last. */
enum seccomp_need {
    SECCOMP_WAIT, /* for the child */
    SECCOMP_TIMERS,
    SECCOMP_PEEK,
    SECCOMP_PATCH,
    SECCOMP_SCHEDULE,
    SECCOMP_CREDENTIALS,
    SECCOMP_PERF,
    SECCOMP_NEEDS
};

/* For the collector. Holds a trial if it has filters that have not had one. */
bool seccomp_allows(enum seccomp_need need);

/* What the last call of that found, without looking again. */
bool seccomp_last_allowed(enum seccomp_need need);

/* How many filters that thread has. */
#define FILTERS_UNKNOWN UINT32_MAX
uint32_t seccomp_count(uint32_t tid);

/* Whether that thread has no filters besides those that `seccomp_allows` last saw. */
bool seccomp_covers(uint32_t tid);
