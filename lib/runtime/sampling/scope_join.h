/* Gives each sample of a thread, and each of its pauses, to the scopes that were open just then.
 * Callers: own_sampler.c. */
#pragma once

#include "core/aggregate/drain.h"
#include "core/sampler/sampler.h"

/* Takes the thread's records up to the drain's end, moving the drain along with them. */
void scope_join(struct sampler *sampler, struct drain *drain);

/* After all threads. */
void scope_join_end_pass(void);
