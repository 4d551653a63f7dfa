/* Timers tell nothing of a thread's start and end, and the kernel forgets a thread that has ended.
 * So while they sample, each new thread leaves a note when it ends. Callers: threads at their start
 * and end, and the collector. */
#pragma once

#include "core/sampler/sampler.h"

/* At the start of a thread. If it gives true, the thread must call the second at its end. */
bool thread_ends_watch(void);
void thread_ends_note(void);

/* For the collector. Switching them off drops the notes that are left. */
void thread_ends_switch(bool on);
void thread_ends_note_timer(uint32_t tid);
void thread_ends_take(struct sampler *sampler);
