/* Adds the spans that have ended to their names' statistics. Callers: the collector. */
#pragma once

#include "core/shm/segment.h"

/* Counts those that ended by `until_ns`, and gives up on the oldest if the table is crowded. */
void span_stats_count(struct segment *segment, uint64_t until_ns);

/* After a stop, in which no span could end: they all count as untimed. */
void span_stats_give_up_all(struct segment *segment);
