/* Makes a copy of an earlier library's segment fit today's code. Callers: a replay. */
#pragma once

#include "core/shm/thread_slot.h"

/* Before anything reads the process info. */
void upgrade_header(struct segment *segment);

/* After the slot's ring has been drained. */
void upgrade_slot(struct segment *segment, struct slot *slot);
