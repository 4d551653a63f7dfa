/* Chooses the *pacers*: the few resting functions that go on being counted after the second part of
 * a cycle. Callers: duty_cycle.c. */
#pragma once

#include "core/format/limits.h"
#include "core/shm/call_rate.h"

/* Fewer calls than this set no pace. */
#define LEAST_PACED 50
/* How much of the earlier cycles' sums each new one leaves. */
#define FADING 0.8

#define EACH_TAKING_PART(each, rates, count)                                                \
    for (struct call_rate * (each) = (rates) + NAME_FIRST_FREE; (each) < (rates) + (count); \
         (each)++)                                                                          \
        if ((each)->cycle.takes_part)

/* All zero before the first cycle. */
struct pacers {
    double calls;           /* theirs in the second part */
    double stay;            /* for this part of the rest; 0 if only for a moment */
    double overlap, cycles; /* sums: how much of the mix of calls each cycle had in common with the
                               one before */
};

/* Sets each `cycle.is_patched`, from `cycle.counted` and the earlier `cycle.rate`.
 * `affordable_rate` is how many calls may be counted for each nanosecond of the host's CPU time
 * during a rest. */
void pacers_choose(struct pacers *pacers, struct call_rate *rates, uint32_t count, uint32_t random,
                   double affordable_rate);
