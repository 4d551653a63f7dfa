/* Nests calls so that trace viewers draw them all. Callers: chrome_trace.c. */
#pragma once

#include "profile/slow_calls.h"

struct trace_slice {
    uint64_t name, start_unix_ns, duration_ns;
    const struct tag *tag;
    uint64_t flags; /* as a slice's */
    uint64_t tid, depth;
};

/* Sorts by thread and start, and makes each thread's slices nest with a nanosecond to spare.
 * Viewers add start and duration as floats, and drop a slice that then seems to outlast its caller
 * or to begin before the last one has ended. False if memory is out. */
bool trace_nest(struct trace_slice *slices, uint32_t count);
