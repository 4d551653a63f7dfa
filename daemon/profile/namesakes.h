/* Keeps apart the sampled functions that have one name in several modules, by giving each its
 * module's: compare@libkeys.so. Callers: finish.c and `diff`. */
#pragma once

#include "profile/profile.h"

/* Both give false if memory is out. */
bool namesakes_qualify(struct profile *profile);

/* Afterwards: qualifies also those that only `other` had to, so that the two can be compared. */
bool namesakes_follow(struct profile *profile, const struct profile *other);
