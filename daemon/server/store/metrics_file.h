/* Keeps Prometheus's counters over a restart. Callers: workers that answer /metrics. */
#pragma once

#include "profile/profile.h"

/* Brings the state up to a profile of every process, ended ones too, that was asked for at that
 * time on the monotonic clock; and writes it for Prometheus. It blocks, and is for any thread. */
int metrics_file_put(const struct profile *profile, uint64_t asked_ns, struct sink *sink);

/* Once the loop has ended. */
void metrics_file_free(void);
