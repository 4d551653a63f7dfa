/* Runs the sampler on the host itself, and joins each thread's samples and context switches with
 * its scopes. Callers: the collector. */
#pragma once

#include "core/aggregate/drain.h"
#include "core/sampler/sampler.h"

/* `thread_start` is where a thread's function returns to, which ends a chain of frame pointers. */
void own_sampler_introduce(uintptr_t thread_start,
                           void (*on_stack)(struct sampler *, const struct seen_stack *));

/* Whether perf events may be refused, should sampling be switched on. It tries nothing. */
bool own_sampler_may_need_timers(void);

/* After a drain: follows the setting and the threads. Gives the time by which it must be called
 * again, or UINT64_MAX. */
uint64_t own_sampler_review(struct segment *segment, uint32_t hz, uint64_t now_ns);

/* Whether that time is so far off that the collector must doze, and not sleep. */
bool own_sampler_is_dozing(void);
void own_sampler_doze(uint32_t bell, uint64_t timeout_ns);

/* Takes the thread's samples up to the drain's end, moving the drain along with them. */
void own_sampler_join(struct drain *drain);

/* That thread has been waiting since then for the collector to end, which is none of the host's
 * waits. */
void own_sampler_note_stop(uint32_t tid, uint64_t ns);

/* After the rings: takes the samples of the threads that have none, and looks at those that
 * are blocked. */
void own_sampler_take_rest(uint64_t until_ns);

/* Whether or not it is sampling. Under a seccomp filter that has had no trial, and may get none, it
 * reads no memory. */
struct sampler *own_sampler_for_looks(struct segment *segment, bool may_hold_trial);

/* The modules that have had samples; with `finds_all`, every one. It may be empty. */
struct address_space *own_sampler_modules(struct segment *segment, bool finds_all);

/* In the child of a fork, and when the segment goes. */
void own_sampler_forget(void);
