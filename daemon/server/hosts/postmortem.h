/* Makes and keeps the last snapshot of a host that has exited or died. Callers: connection.c. */
#pragma once

#include "server/hosts/host.h"

#include <sys/uio.h>

/* Ends by dropping the host. */
/* `untrusted_last` is the snapshot that came with its goodbye, and may be empty. */
void postmortem_start(struct host *host, struct iovec untrusted_last);
