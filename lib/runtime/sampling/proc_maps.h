/* Finds the module that holds an address, from /proc. The loader's list would need its lock, and
 * a fork while we held that would leave the child stuck. Callers: the sampler. */
#pragma once

#include "core/util/base.h"

/* Has the list read again before the next lookup. */
void maps_forget(void);

/* The key of a frame, or 0 if there is no code at that address. */
uint64_t maps_frame(uintptr_t address);
