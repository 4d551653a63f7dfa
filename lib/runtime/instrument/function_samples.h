/* Samples say where the time of functions goes when probes cannot: those of a function that is too
 * hot are off, and none sees a call that was open before. Callers: the collector.
 *
 * A sample's path is its thread, the calls that probes have seen open, and then functions from its
 * stack. With `*`, those are all functions, and the open calls are scopes alone. With narrower
 * patterns, they are the too hot functions inside the innermost that is on, after an `(untimed)`.
 */
#pragma once

#include "core/sampler/sampler.h"

/* The setting's rate; or, if that has not been set, one for the functions. */
uint32_t function_samples_hz(const struct segment *segment);

/* A sampler's `on_stack`. */
void function_samples_add(struct sampler *sampler, const struct seen_stack *seen);
