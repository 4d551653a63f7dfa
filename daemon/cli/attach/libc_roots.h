/* Tells a sampler where libc calls `main` and the function of a thread, at which a chain of frame
 * pointers ends. Callers: attached_process.c. */
#pragma once

#include "core/sampler/sampler.h"

/* False unless the process has the C library that we have ourselves. */
bool libc_roots_add(struct sampler *sampler);
