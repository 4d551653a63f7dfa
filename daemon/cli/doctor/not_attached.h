/* Works out why a running process is not attached. */
#pragma once

#include "cli/common/daemon_client.h"
#include "cli/doctor/findings.h"

#include <sys/types.h>

/* `daemon` is NULL if there is none. */
void not_attached_explain(struct findings *findings, pid_t pid, const struct daemon_client *daemon);
