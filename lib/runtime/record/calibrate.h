/* Measures what a probe costs, on the thread that pays it and under the load that it has now. */
#pragma once

#include "core/shm/record.h"

/* Updates a running estimate, in sixteenths of a tick, and gives the resume that reports it. */
uint64_t calibrate_resume(struct probe_cost *estimate, bool hardware_clock);
