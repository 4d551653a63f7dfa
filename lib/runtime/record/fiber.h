/* Fibers. One with open scopes has a slot and a writer, as a thread does, and a switch makes that
 * writer the thread's. One without gives its slot back. Callers: the collector. */
#pragma once

#include "core/shm/thread_slot.h"

bool fiber_is_gone(const struct slot *slot);

/* Ends most of the slots that no fiber is using, or a burst of fibers would keep them. */
void fiber_end_spares(struct segment *segment);
