/* A folded profile as a snapshot again. */
#pragma once

#include "profile/profile.h"

enum saved { SAVE_TOTALS = 1, SAVE_SLOW_CALLS = 2 };

/* `parts` is one of those or both. */
int save_profile(const struct profile *profile, unsigned parts, struct blob **result);
