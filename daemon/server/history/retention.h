/* Keeps the history within its caps. Callers: the recorder's worker. */
#pragma once

#include "server/history/store.h"

#define RETENTION_MOST_SERIES 8192

/* The user with the most loses their oldest: of the name that has over half of that, if one has.
 * Such a name's series join its sum. It blocks, and takes the history's lock. */
void retention_run(struct history *history, uint64_t cap_bytes);
