/* Tells a probe in a few loads whether a kernel tick or a sample has come, which is how it
 * notices a stall of an untimed call. Callers: probes and the collector.
 *
 * The kernel keeps CLOCK_MONOTONIC_COARSE on a page that every process maps. Where on it is not
 * ABI, so the collector looks for it, and goes on checking. Without it, probes ask libc. */
#pragma once

#include "runtime/process/session.h"

/* What a writer's `coarse_clock` points to where the page is not in use. */
extern const uint64_t tick_nothing[2];

/* As ringprof_tick_; but where the page is not in use, only this is right, and the two never agree.
 * It needs the writer's guard. */
uint64_t tick_read(const struct writer *writer);

/* The word of a pause that tells when the last tick was. */
uint64_t tick_pause(const struct writer *writer);

/* The rest is for the collector. */

/* At each start, and then now and again. */
void tick_check(struct segment *segment);

/* Has the writer watch the head of a buffer of samples. */
void tick_watch_samples(struct writer *writer, const uint64_t *head);

/* Undoes that. A probe may still be reading the head until the second has given true. */
bool tick_leave_samples(struct writer *writer, const uint64_t *head);
bool tick_has_left_samples(const struct writer *writer);
