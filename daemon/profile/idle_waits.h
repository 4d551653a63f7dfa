/* Without scopes nothing tells a wait for work from a wait within it, but for where it is. This
 * moves the stacks at which threads clearly wait for work to the kind `idle`. Callers:
 * profile_finish. */
#pragma once

#include "profile/profile.h"

/* False if memory is out. */
bool idle_waits_set_apart(struct profile *profile);
