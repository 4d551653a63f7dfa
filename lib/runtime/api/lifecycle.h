/* Load, start, stop, fork and exit, and the lock that keeps them apart. Callers: the public
 * calls, and interpose/. */
#pragma once

#include <stdbool.h>

/* What a public call puts back before it returns. */
struct lifecycle_guard {
    int saved_errno;
    int cancel_state;
};

/* Loads the library first, if another constructor has got here before ours. */
struct lifecycle_guard lifecycle_lock(void);
void lifecycle_unlock(struct lifecycle_guard guard);

/* False in a child that has not been through our fork handler, where any lock may be held. */
bool lifecycle_is_in_own_process(void);

/* On a new thread, so that the sampler hears of its end. It takes no lock. */
void lifecycle_begin_thread(void);

/* Ends the collector's thread, for a call of the host's that would not work beside it. After `true`
 * the caller holds the lock, and must call the second, which starts a new one if that is safe, and
 * keeps errno. */
bool lifecycle_step_aside(struct lifecycle_guard *guard);
void lifecycle_come_back(struct lifecycle_guard guard);

/* For the holder of the lock. */
int lifecycle_start(void);
void lifecycle_stop(void);
int lifecycle_set(const char *name, const char *value);
