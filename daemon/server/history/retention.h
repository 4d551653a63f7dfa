/* Keeps the history within its caps. */
#pragma once

#include "server/history/store.h"

#define EVICTION_MOST_SERIES 8192

/* The user with the most loses their oldest: of the name that has over half of that, if one has.
 * Such a name's series join its sum. It blocks, and takes the archive's lock. */
void eviction_run(struct archive *archive, uint64_t cap_bytes);
