/* The hot loop, for timed enters and exits of known paths. Callers: drain.c. */
#pragma once

#include "core/shm/thread_slot.h"

/* Applies such records from the tail on, and stops at `end` or at any other record. */
void drain_fast(struct segment *segment, struct slot *slot, const struct clock_window *window,
                uint32_t end);
