/* Works out why a running process is not attached. */
#pragma once

#include "cli/findings.h"
#include "cli/remote.h"

#include <sys/types.h>

/* `daemon` is NULL if there is none. */
void absence_explain(struct findings *findings, pid_t pid, const struct remote *daemon);
