/* Drains every thread's ring, and follows the threads' names and ends. Callers: the collector. */
#pragma once

#include "core/shm/segment.h"

/* Drains every ring, and gives the time from before the last one was read. */
struct clock_pair drain_all(struct segment *segment);

/* Retires the threads that are gone. A slot waits for that, since destructors probe late. */
void drain_all_reap(struct segment *segment);

/* Reads the kernel's names again: of all threads if they are few, else of those that have run. */
void drain_all_rename(struct segment *segment);

/* After a stop, closes the calls that were open at `stopped_ns`. */
void drain_all_close_calls(struct segment *segment, uint64_t stopped_ns);
