/* Whether the host has asked for the library. Callers: the life cycle, at load. */
#pragma once

#include <stdbool.h>

/* True if it has come by LD_PRELOAD, and no module of the host's is linked with it. */
bool linking_is_only_preloaded(void);
