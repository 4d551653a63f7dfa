/* What must hold of a slot and its frames. Callers: unit tests, and RINGPROF_CHECKS. */
#pragma once

#include "core/shm/thread_slot.h"

/* After a drain: the first that does not hold, or NULL. */
const char *invariants_broken(const struct segment *segment, const struct slot *slot);
