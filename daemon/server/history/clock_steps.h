/* Keeps the history's time from going back: when the wall clock does, the history stays ahead of
 * it by that much, until it goes forward again. Callers: any thread. */
#pragma once

#include "server/history/store.h"

/* Takes up where an earlier daemon left that history. */
void clock_steps_start(const struct history *history);

/* In whole milliseconds. For any thread. */
uint64_t clock_steps_ahead_ns(void);
