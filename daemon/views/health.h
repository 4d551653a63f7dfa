/* The warnings about a process. Callers: `ps`, `doctor`, `hits` and `export`. */
#pragma once

#include "profile/profile.h"

#define HEALTH_MAX_WARNINGS 20

struct health {
    uint32_t count;
    struct warning {
        const char *code;
        bool is_grave; /* it keeps the process from being read or from dumping */
        char text[2 * INFO_PATH_BYTES];
    } warnings[HEALTH_MAX_WARNINGS];
};

/* Why its blocked threads cannot be looked at, or NULL. */
const char *health_look_refusal(const struct process_info *info);

/* What would have told where it crashed, or NULL. */
const char *health_crash_advice(const struct process_info *info);

/* Why it was to be sampled and is not, or NULL. */
const char *health_refusal(const struct process_info *info);

/* Why a profile has no samples of a kind of time, or how to get some. */
const char *health_why_no_samples(const struct profile *profile, uint32_t kind);

void health_check(const struct profile *profile, const struct process_info *info,
                  struct health *health);

/* Why a heap cannot be sampled, by an enum heap_hooks_state; or NULL. */
const char *health_heap_obstacle(uint64_t hooks);
