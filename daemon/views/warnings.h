/* The field `warnings` of a reply. Callers: all that writes one. */
#pragma once

#include "profile/profile.h"
#include "util/json_writer.h"

/* What the profile lacks, and what its samples of the kind that was asked for do. */
void warnings_put_json(struct json *json, const struct profile *profile, uint32_t sample_kind);
