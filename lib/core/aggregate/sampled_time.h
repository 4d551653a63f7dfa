/* How much of each path's time passed while its thread was being sampled, and how much of that it
 * was not running. Collector only, after a drain up to the moment in question. */
#pragma once

#include "core/shm/thread_slot.h"

void sampled_time_switch(struct segment *segment, struct slot *slot, bool on, uint64_t now_ns);
