/* Load, start, stop, fork and exit, and the lock that keeps them apart. Callers: the public
 * calls. */
#pragma once

/* What a public call puts back before it returns. */
struct lifecycle_guard {
    int saved_errno;
    int cancel_state;
};

/* Loads the library first, if another constructor has got here before ours. */
struct lifecycle_guard lifecycle_lock(void);
void lifecycle_unlock(struct lifecycle_guard guard);

/* For the holder of the lock. */
int lifecycle_start(void);
void lifecycle_stop(void);
int lifecycle_set(const char *name, const char *value);
