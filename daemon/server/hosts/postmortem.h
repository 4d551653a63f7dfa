/* Makes the last snapshot of a host that has hung up: the black box. */
#pragma once

#include "server/hosts/host.h"

#include <sys/uio.h>

/* Ends by dropping the host. */
/* `untrusted_last` is the snapshot that came with its goodbye, and may be empty. */
void postmortem_start(struct host *host, struct iovec untrusted_last);
