/* Corrects a thread's kind of wait by the names of its functions, which the sampler does not have.
 * Callers: the loader. */
#pragma once

#include "profile/profile.h"

/* After each frame that the profile's last stack has got. */
void wait_names_review(struct profile *profile);
