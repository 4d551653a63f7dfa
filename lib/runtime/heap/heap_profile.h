/* Turns the sampled blocks into samples of the kinds `alloc` and `heap`, and sets how often blocks
 * are sampled. Callers: the collector. */
#pragma once

#include "core/shm/segment.h"

/* After a drain. */
void heap_profile_take(struct segment *segment);

/* Follows the setting and the budget; `is_wanted` is false at a stop. Gives the time by which both
 * must be called again, or UINT64_MAX. */
uint64_t heap_profile_review(struct segment *segment, bool is_wanted, uint64_t now_ns);

/* For a new segment. In the child of a fork, the blocks that it has inherited are not its own. */
void heap_profile_forget(bool is_child);
