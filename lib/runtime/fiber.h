/* Fibers. One that has scopes open has a slot and a writer, as a thread does, and a switch makes
 * that writer the thread's. One that has none gives its slot back for the next to borrow. */
#pragma once

#include "runtime/session.h"

enum fiber_phase {
    FIBER_RUNNING, /* on the slot's carrier, and so it ends if that thread does */
    FIBER_RESTING,
    FIBER_ENDED,
};

/* Whether the calling thread is on a fiber's stack. */
bool fiber_is_running(void);

/* The writer of the calling thread's own stack. */
struct writer *fiber_thread_writer(void);

void fiber_in_child(void);

/* The rest is for the collector. */

bool fiber_is_gone(const struct slot *slot);

/* Ends most of the slots that nobody has borrowed, so that a burst of fibers keeps none for good.
 */
void fiber_end_spares(struct segment *segment);
