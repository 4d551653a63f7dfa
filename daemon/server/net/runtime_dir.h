/* The runtime folder: choosing it, owning it, and the sockets in it. Failures are logged. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* At a socket. A segment that waits stays in memory, and counts against its user's open files. */
#define FOLDER_MOST_WAITING 4096
#define FOLDER_MOST_SEGMENTS_WAITING 127

struct folder {
    char path[PATH_BYTES];
    int lock, host_socket, queue_socket, query_socket;
};

/* `chosen` may be NULL. On success all sockets are listening. */
bool folder_open(struct folder *folder, const char *chosen);

/* Removes the sockets' files, and lets the next daemon in. The listeners close the sockets. */
void folder_close(struct folder *folder);

/* Makes a folder and those above it. 0 or a negative errno. */
int folder_make(const char *path, mode_t mode);
