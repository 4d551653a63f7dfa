/* Adds points to the history, and downsamples it as it ages. These block, and take its lock.
 * Callers: the recorder's worker. */
#pragma once

#include "profile/profile.h"
#include "server/history/store.h"

/* A point that is this much later than a new one was dated by a wrong clock. */
#define HISTORY_WRONG_MS 60000

/* How far apart points of that age are, at least; 0 for the youngest, which are all kept. */
uint64_t history_spacing_ms(uint64_t age_ms);

/* Makes a point of one process's snapshot, for a moment just before it was taken. `ahead_ns` is
 * how far the history was ahead of the wall clock then. */
int history_append(struct history *history, const struct blob *snapshot, uint64_t unix_ms,
                   uint64_t ahead_ns);

/* The same for a folded profile that is in the history's time. The caller holds the lock. */
int history_append_profile(struct history *history, struct profile *profile, uint64_t unix_ms);

void history_thin(struct history *history, uint64_t now_unix_ms);

/* Reads one series from an earlier daemon, to find what is damaged. False once there is none. */
bool history_check_next(struct history *history);
