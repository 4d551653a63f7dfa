/* Has a thread's probes notice its samples, and makes them look away before the buffer goes.
 * Callers: own_sampler.c. */
#pragma once

#include "core/sampler/sampled_threads.h"
#include "core/shm/thread_slot.h"

void buffer_watch_begin(struct sampled_thread *thread, const struct slot *slot);

/* Closes the buffers too. */
void buffer_watch_end(struct sampled_thread *first, uint32_t count);

/* For when the writers are gone. */
void buffer_watch_forget(void);
