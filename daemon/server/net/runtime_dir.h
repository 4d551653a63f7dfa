/* Chooses and locks the folder of the daemon's sockets. Failures are logged. Callers: main.c. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* At a socket. */
#define MOST_WAITING_HOSTS 4096

struct runtime_dir {
    char path[PATH_BYTES];
    int lock, host_socket, queue_socket, query_socket;
};

/* `chosen` may be NULL. On success all sockets are listening. */
bool runtime_dir_open(struct runtime_dir *folder, const char *chosen);

/* Removes the sockets' files, and lets the next daemon in. The listeners close the sockets. */
void runtime_dir_close(struct runtime_dir *folder);

/* Makes a folder and those above it. 0 or a negative errno. */
int runtime_dir_make_path(const char *path, mode_t mode);
