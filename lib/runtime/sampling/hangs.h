/* Looks at the threads that have long been in one call, so that it has its cause even though
 * nothing is being sampled. Callers: the collector. */
#pragma once

#include "core/shm/segment.h"

/* After a drain, about once a second. */
void hangs_review(struct segment *segment, uint64_t now_ns);
