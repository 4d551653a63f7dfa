/* Fibers. One that has scopes open has a slot and a writer, as a thread does, and a switch makes
 * that writer the thread's. One that has none gives its slot back for the next to borrow. */
#pragma once

#include "core/shm/thread_slot.h"

bool fiber_is_gone(const struct slot *slot);

/* Ends most of the slots that nobody has borrowed, so that a burst of fibers keeps none for good.
 */
void fiber_end_spares(struct segment *segment);
