/* What each open page was last sent, so that its downloads have the very numbers that it shows,
 * also when it is paused. The viewers that asked longest ago make room. Callers: workers. */
#pragma once

#include "request/request.h"
#include "util/blob.h"

#define SHOWN_MOST_VIEWERS 16
#define SHOWN_MOST_BYTES (64 * (size_t)MIB)

/* Copies them, if there is room, in the place of the viewer's last. */
void shown_snapshots_keep(struct page_load load, struct blob *const *snapshots, size_t count);

/* A copy, or NULL if that load is no longer kept. */
struct blob *shown_snapshots_find(struct page_load load);
