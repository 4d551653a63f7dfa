/* Joins each thread's CPU samples and context switches with its scopes. Callers: the collector. */
#pragma once

#include "core/aggregate/drain.h"

/* `thread_start` is where a thread's function returns to, which is how a whole stack ends. */
void sampler_introduce(uintptr_t thread_start);

/* After a drain: follows the setting and the threads. Gives the time by which it must be called
 * again, or UINT64_MAX. */
uint64_t sampler_review(struct segment *segment, uint32_t hz, uint64_t now_ns);

/* Takes the thread's samples up to the drain's end, moving the drain along with them. */
void sampler_join(struct drain *drain);

/* After the rings: takes the samples of the threads that have none. */
void sampler_take_rest(struct segment *segment, uint64_t until_ns);

/* In the child of a fork. */
void sampler_forget(void);
