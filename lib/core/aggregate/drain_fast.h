/* The drain's loop: timed enters and exits of known paths. It is most of the collector's time. */
#pragma once

#include "core/shm/thread_slot.h"

/* Applies such records from the tail on, and stops at `end` or at any other record. */
void drain_fast(struct segment *segment, struct slot *slot, const struct clock_window *window,
                uint32_t end);
