/* Says what is needed to sample a process that could not be. Callers: `attach`. */
#pragma once

#include "util/failure.h"

#include <sys/types.h>

/* `error` is that of attached_open. Gives false. */
bool refusal_explain(struct failure *failure, pid_t pid, int error);
