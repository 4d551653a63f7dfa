/* How often each name is called, for the budget. Callers: the collector. */
#pragma once

#include "core/util/base.h"

/* At least one call in so many is timed. */
#define LONGEST_PERIOD (UINT32_C(1) << 20)

/* One name's calls in the window. */
struct call_rate {
    uint64_t timed, timed_ns, untimed;
    uint64_t missed; /* an estimate, for a function that is unpatched and so not even counted */

    /* These outlast the window. */
    uint64_t slow_ns;  /* the drain's own: a shorter call cannot be among the slowest */
    uint64_t usual_ns; /* its mean when it was last timed */
    float calls_per_ns;
    uint32_t timed_before; /* in all earlier windows, modulo 2^32 */
    bool is_unpatched, is_resting;

    /* Of a resting function. */
    struct {
        bool is_patched, takes_part; /* in the present cycle */
        uint32_t timed_before, untimed_before, counted;
        float rate; /* calls for each nanosecond of the host's CPU time */
        float
            owed; /* calls that have yet to be added to its count; below 0 if too many have been */
    } cycle;
};
