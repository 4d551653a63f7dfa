/* Tells for how long a thread has been blocked: the wall clock, less the time that the kernel has
 * counted for it on a processor and in the run queue. The kernel forgets a thread that has ended,
 * so its last moments are worked out from what else is known. Callers: the sampler. */
#pragma once

#include "core/sampler/sampled_threads.h"

/* Brings `thread->wait.time` up to that moment, or up to the thread's end. Gives true if the thread
 * could run just then, which is not asked if it `is_blocked`. */
bool blocked_time_read(const struct target *target, struct sampled_thread *thread, uint64_t now_ns,
                       bool is_blocked);

/* Going by recent young threads: how much of such a life is blocked, and how long a thread that has
 * been woken may have to wait for a processor. */
uint64_t blocked_time_of_brief(uint64_t life_ns);
uint64_t blocked_time_long_stay_ns(void);
