/* Makes a copy of a segment from an earlier library fit today's code. */
#pragma once

#include "core/shm/thread_slot.h"

/* Before anything reads the process info. */
void upgrade_header(struct segment *segment);

/* After the slot's ring has been drained. */
void upgrade_slot(struct segment *segment, struct slot *slot);
