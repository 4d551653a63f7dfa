/* Finds the threads to sample. Callers: the sampler and its owners. */
#pragma once

#include "core/sampler/thread_table.h"

struct sampled_thread *sampled_threads_find(const struct sampled_threads *threads, uint32_t tid);

static inline void sampled_threads_note_birth(struct sampled_threads *threads, struct birth birth)
{
    threads->births[birth.tid % BIRTHS_KEPT] = birth;
}

/* The id of that name for the thread. Threads that merge by name have `#` for each number in it. */
uint32_t sampled_threads_name(struct sampled_threads *threads, const struct sampled_thread *thread,
                              const char *name);

/* Gives each new thread a buffer, and marks those that have ended. Sets the process info of
 * sampling, and gives whether there was a new one. */
bool sampled_threads_scan(struct sampled_threads *threads);

/* Once the buffers are closed, or in the child of a fork, which has none of them. */
void sampled_threads_free(struct sampled_threads *threads);
