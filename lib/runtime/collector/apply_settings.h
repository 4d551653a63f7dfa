/* Keeps the segment's facts, and what the probes obey, in step with the settings and the machine.
 * Collector only. */
#pragma once

#include "core/shm/segment.h"

/* Fills in who the process is, for a new segment. */
void status_introduce(struct segment *segment, bool forked);

/* Puts the settings into effect. */
void status_apply_settings(struct segment *segment);

/* Follows the kernel, which may stop trusting the TSC at any time. */
void status_check_clock(struct segment *segment);

/* Updates the facts that change without our doing. */
void status_refresh(struct segment *segment);
