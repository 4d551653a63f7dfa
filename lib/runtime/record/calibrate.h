/* Measures what a probe costs, under the load of the moment. Callers: the thread that pays it. */
#pragma once

#include "core/shm/record.h"

/* Updates a running estimate, in sixteenths of a tick, and gives the resume that reports it. */
uint64_t calibrate_resume(struct probe_cost *estimate, bool hardware_clock);
