/* The life cycle: load, start, stop, fork and exit, and the lock that keeps them apart. */
#pragma once

/* What a public call puts back before it returns. */
struct life_guard {
    int saved_errno;
    int cancel_state;
};

/* Loads the library first, if another constructor has got here before ours. */
struct life_guard life_lock(void);
void life_unlock(struct life_guard guard);

/* For the holder of the lock. */
int life_start(void);
void life_stop(void);
int life_set(const char *name, const char *value);
