/* Keeps the process info and the probes in step with the settings and the machine. Callers: the
 * collector. */
#pragma once

#include "core/shm/segment.h"

/* Fills in who the process is, for a new segment. */
void apply_identity(struct segment *segment, bool forked);

/* Puts the settings into effect. */
void apply_settings(struct segment *segment);

/* Follows the kernel, which may stop trusting the TSC at any time. */
void apply_clock(struct segment *segment);

/* Updates the process info that change without our doing. */
void apply_refresh(struct segment *segment);

/* The part of that which moves the start along with the wall clock, so that the process keeps its
 * age. */
void apply_wall_clock(struct segment *segment);

/* After each drain, and each change. Gives the time by which it must be called again. */
uint64_t apply_sampling(struct segment *segment, uint64_t now_ns);
