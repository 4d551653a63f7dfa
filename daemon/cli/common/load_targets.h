/* Loads a request's targets: files from the disk, and the rest from the daemon. */
#pragma once

#include "request/request.h"

struct sources {
    struct profile profile;
    struct blob *snapshots[REQUEST_MAX_TARGETS + 1];
    uint32_t count;
};

/* Call sources_free whatever this gives. */
bool sources_load(struct sources *sources, const struct request *request, struct failure *failure);
int sources_read_file(const char *path, struct blob **snapshot);
void sources_free(struct sources *sources);
