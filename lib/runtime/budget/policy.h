/* Works out from the call rates how often each name may be timed. Callers: controller.c. */
#pragma once

#include "core/shm/call_rate.h"

struct load {
    uint64_t wall_ns;
    uint64_t process_ns, collector_ns; /* of CPU; the first includes the second */
    uint64_t busiest_thread_calls;
    double timing_ns, counting_ns; /* what one call costs its thread */
    double drain_ns;               /* the last verdict's */
    uint32_t budget_ppm;
    bool was_over, was_shedding; /* after the window before */
};

struct name_period {
    uint32_t name;
    uint32_t period; /* about one call in this many is timed; 0 for all */
};

struct decision {
    uint64_t cost_ppm, counting_ppm; /* in the window */
    uint32_t count;                  /* of periods: one for each name that was called */
    bool is_over;
    double drain_ns; /* what a call would cost the collector if all were timed */
};

/* Empties the call rates for the next window. `periods` has room for `name_count`. */
struct decision policy_decide(const struct load *load, struct call_rate *call_rates,
                              uint32_t name_count, struct name_period *periods);
