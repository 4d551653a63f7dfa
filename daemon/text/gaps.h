/* What a profile lacks, as warnings for a reply or above a table. Callers: views and exports. */
#pragma once

#include "profile/profile.h"
#include "text/grid.h"
#include "util/json_writer.h"

/* It takes a count and the ending of its plural. */
#define GAPS_MISSING                                                                               \
    "The calls of %s process%s are missing: the daemon was stopped or killed, or past one of its " \
    "caps."

/* It takes a count. */
#define GAPS_SAMPLES_LOST "%s samples or context switches were lost while the sampler was behind."

/* Where warnings go. One of them is set. */
struct gaps_listener {
    struct json *json; /* in an array that is open */
    const struct screen *screen;
    bool *has_heard;
};

PRINTF_LIKE(3, 4)
void gaps_warn(struct gaps_listener listener, const char *code, const char *format, ...);

enum gaps_of { GAPS_OF_CALLS, GAPS_OF_SAMPLES };

bool gaps_exist(const struct profile *profile);

/* Into an array that is open. */
void gaps_put_json(struct json *json, const struct profile *profile);

void gaps_put_text(const struct screen *screen, const struct profile *profile, enum gaps_of which);
