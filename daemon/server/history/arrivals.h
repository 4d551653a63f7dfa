/* Keeps the files in which hosts note that they are about to greet a daemon, and moves those notes
 * into the ledger. Callers: the loop, while the ledger is open.
 *
 * Each user has a file of their own, which is ours, and which an ACL lets them alone write to. Its
 * room is reserved. So nobody can change another's counts or use up their room, and what a user
 * does to their own file counts against that user alone. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* Reads the files that earlier daemons left in the folder of the sockets. */
void arrivals_open(const char *folder);

/* Has the ledger expect those that have come since. The first makes the file if there is none. */
void arrivals_read(uid_t uid);
void arrivals_read_all(void);

/* For an orderly stop: until the next daemon, hosts note nothing. The calls above then do nothing.
 */
void arrivals_close(void);
