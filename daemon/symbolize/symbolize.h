/* Puts functions' names into a snapshot, so that it can be read on any machine. Callers: the
 * command line, and the daemon's child for symbols. */
#pragma once

#include "util/blob.h"

#include <sys/types.h>

/* Whether the item is an address that a symbol might stand for. */
bool symbolize_could_name(const struct item *item);

/* Opens the files that the snapshot names, with the caller's rights; `pid` is that of a live host,
 * or 0. `*result` is NULL if no symbol was found. Gives the errors of snapshot_read. Not
 * for a process with several threads. */
int symbolize_add(const struct blob *untrusted_snapshot, pid_t pid, struct blob **result);
