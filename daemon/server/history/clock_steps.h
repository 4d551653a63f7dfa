/* The history's time never goes back. When the wall clock does, the history stays ahead of it by
 * that much, until the clock goes forward again. */
#pragma once

#include "server/history/store.h"

/* Takes up where an earlier daemon left that archive. */
void wall_start(const struct archive *archive);

/* In whole milliseconds. For any thread. */
uint64_t wall_ahead_ns(void);
