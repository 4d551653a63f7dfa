/* A function that is too hot for the budget *rests*: it is unpatched, except for a short *cycle*
 * now and then, from which all its calls are estimated. Callers: the collector.
 *
 * A cycle has three parts. First calls are timed, for their paths and durations, which slows a
 * program severalfold. Then they are only counted, which still slows it by a good part. Last a few
 * functions go on being counted alone, and their pace shows by how much. That gives each function's
 * calls for a nanosecond of the host's CPU time, which holds until the next cycle.
 *
 * A few milliseconds tell the mix of calls well, but their rate only to a quarter. So while the mix
 * is steady, fewer pacers stay on for the whole rest, and all others are scaled by their count. */
#pragma once

#include "core/shm/segment.h"

enum cycle_phase { CYCLE_NONE, CYCLE_TIMING, CYCLE_COUNTING, CYCLE_PACING };

/* An enum cycle_phase, for the probes of resting functions. */
extern uint32_t duty_cycle_phase;

/* Patches and unpatches the resting functions, as their call rates' `cycle.is_patched` says. */
typedef void duty_cycle_switch(struct segment *segment);

/* Before a drain: ends the first part of a cycle if it is time. Gives a time until which there
 * should be no drain, since that would hold up the calls that have just been timed; or else 0. */
uint64_t duty_cycle_end_timing(const struct segment *segment);

/* After a drain. Gives the time by which both must be called again, or UINT64_MAX. */
uint64_t duty_cycle_review(struct segment *segment, duty_cycle_switch *set_patched);

/* Counts the calls that the resting functions are likely to have had since this was last called. */
void duty_cycle_catch_up(struct segment *segment);

/* When a function has begun to rest, since its rate is not known. */
void duty_cycle_hurry(void);

/* At a stop, so that no resting function stays patched. */
void duty_cycle_break_off(struct segment *segment, duty_cycle_switch *set_patched);

/* At each start, and in the child of a fork. */
void duty_cycle_reset(void);
