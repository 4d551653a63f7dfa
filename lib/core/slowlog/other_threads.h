/* Finds what the other threads were inside during a slow call. Callers: the drain. */
#pragma once

#include "core/shm/segment.h"

/* Gives the new slow calls their tracks. Every ring has been drained up to `until_ns`. */
void other_threads_add(struct segment *segment, uint64_t until_ns);
