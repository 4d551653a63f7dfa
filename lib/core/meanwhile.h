/* What the other threads were inside during a slow call. Collector only. */
#pragma once

#include "core/segment.h"

/* Once every ring has been drained up to `until_ns`: counts the spans that have ended, and gives
 * the new slow calls their lanes. */
void meanwhile_settle(struct segment *segment, uint64_t until_ns);
