/* Loads a request's targets into a profile: files from the disk, and the rest from the daemon.
 * Callers: the commands. */
#pragma once

#include "request/request.h"

struct loaded_targets {
    struct profile profile;
    struct blob *snapshots[REQUEST_MAX_TARGETS + 1];
    uint32_t count;
};

/* Call targets_free whatever this gives. */
bool targets_load(struct loaded_targets *sources, const struct request *request,
                  struct failure *failure);
void targets_free(struct loaded_targets *sources);
