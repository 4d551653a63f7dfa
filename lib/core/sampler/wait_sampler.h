/* Samples the threads that are blocked, into the sample tree and for slow calls. Callers: the
 * sampler's owners.
 *
 * In each pass a blocked thread gets the time since the pass before. One that has not run since it
 * was last looked at costs nothing. Of the others, as many are drawn as the budget allows, and
 * each gets the blocked time of its thread that no look stands for yet; long waits inside scopes
 * come first. */
#pragma once

#include "core/sampler/sampler.h"

/* Whether no thread has run since the last pass, which left nothing to be looked at. */
bool wait_sampler_is_still(const struct sampler *sampler);

/* In the place of passes up to then, in which no thread has run. */
void wait_sampler_skip(struct sampler *sampler, uint64_t until_ns);

/* After the buffers have been read, and a host's rings drained. */
void wait_sampler_pass(struct sampler *sampler, uint32_t budget_ppm);
