/* While all functions are switched on, samples say where their time goes: probes that rest cannot,
 * and none sees a call that was open before. Callers: the collector. */
#pragma once

#include "core/sampler/sampler.h"

/* The setting's rate; or, if that has not been set, one for the functions. */
uint32_t function_samples_hz(const struct segment *segment);

/* A sampler's `on_stack`. */
void function_samples_add(struct sampler *sampler, const struct seen_stack *seen);
