/* The descriptors that the collector keeps open. Callers: the collector.
 *
 * It normally has a table of its own, which the host cannot touch. Where it must share the host's,
 * the host may close a number and use it again, so each is checked before every use. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* All zero is closed. */
struct private_fd {
    bool is_open;
    int fd;
    dev_t device;
    ino_t inode;
};

/* Call first on a new collector thread. With `own_table` it tries to leave the host's. */
void private_fd_start(bool own_table);

/* Takes `fd` over. If that fails it is closed. */
bool private_fd_adopt(struct private_fd *file, int fd);

/* The number, or -1 if it is closed or no longer ours. */
int private_fd_get(struct private_fd *file);
void private_fd_close(struct private_fd *file);

/* In the child of a fork: closes the descriptor only if the child has inherited it. */
void private_fd_forget(struct private_fd *file);
