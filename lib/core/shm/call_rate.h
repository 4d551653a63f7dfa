/* How often each name is called, for the budget. Callers: the collector. */
#pragma once

#include "core/util/base.h"

/* At least one call in so many is timed. */
#define LONGEST_PERIOD (UINT32_C(1) << 20)

/* One name's calls in the window. */
struct call_rate {
    uint64_t timed, timed_ns, untimed;

    /* These outlast the window. */
    uint64_t slow_ns;  /* the drain's own: a shorter call cannot be among the slowest */
    uint64_t usual_ns; /* its mean when it was last timed */
    float calls_per_ns;
    bool is_unpatched;
};
