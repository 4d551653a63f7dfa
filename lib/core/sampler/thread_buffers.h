/* Gives each sampled thread a buffer, and its sampling period. Callers: the sampler and its owners.
 *
 * A buffer that has room for copies of the stack is large, and must be locked in memory. So only
 * the first threads get one at once. Any other gets one when it has had a sample, if need be from a
 * thread that has long had none. */
#pragma once

#include "core/sampler/thread_table.h"

/* For a free entry, which it takes for that thread. If that fails, `threads->error` says why. */
bool thread_buffers_open(struct sampled_threads *threads, struct sampled_thread *thread,
                         uint32_t tid, uint64_t cpu_ns, bool runs);

/* For a sample of that many of its buffer's periods. Gives how many of the usual ones it stands
 * for, which may be none. */
uint64_t thread_buffers_note_sample(const struct sampled_threads *threads,
                                    struct sampled_thread *thread, uint64_t periods, uint64_t ns);

/* Once the buffers have been read: closes those of ended threads, and enlarges those that are
 * wanted. */
void thread_buffers_settle(struct sampled_threads *threads, uint64_t now_ns);

/* The kernel's copy of a stack ends at the first page that was never touched. This maps such pages
 * above `sp` to the page of zeros, as a read by the thread itself would. */
void thread_buffers_map_stack(const struct target *target, uint64_t sp);

/* How long the buffers may be left unread. */
uint64_t thread_buffers_patience_ns(const struct sampled_threads *threads);

void thread_buffers_close_all(struct sampled_threads *threads);
