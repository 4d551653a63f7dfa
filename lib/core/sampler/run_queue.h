/* Tells how much of a pause that began with blocking went in waiting for a processor after the
 * wake-up. Context switches do not show wake-ups, so this is the kernel's count of the thread's
 * time in the run queue, less the pauses that began with preemption. Callers: the sampler. */
#pragma once

#include "core/sampler/sampled_threads.h"

/* Once for each pass over the threads. */
void run_queue_begin_pass(void);

/* Before a thread's records are taken. */
void run_queue_look_ahead(const struct target *target, struct sampled_thread *thread);

/* For each record, in order. Gives that time if the record ends such a pause, and else 0. */
uint64_t run_queue_take(struct sampled_thread *thread, const struct perf_record *record);

/* Whether the thread is young, and the records tell of each of its pauses. Then the second gives
 * for how long it has been blocked, with the waits for a processor after as many wake-ups as the
 * third. */
bool run_queue_has_whole_life(const struct sampled_thread *thread, uint64_t now_ns);
uint64_t run_queue_blocked_ns(const struct sampled_thread *thread);
uint64_t run_queue_unread_wake_ups(const struct sampled_thread *thread);
