/* Each thread has its own user, groups and capabilities, and a host may change them for its own
 * thread alone. Callers: the collector, and interpose/set_ids.c. */
#pragma once

#include "core/util/base.h"

/* Whether the calling thread's capabilities are not those of that one. */
bool credentials_differ(uint32_t tid);

/* For the collector: gives up the rights that the main thread has given up for good. */
void credentials_follow_main_thread(void);
