#include "runtime/process/private_fd.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define UNSHARE_FIRST 2U

/* Out of the way of a host that counts on getting the lowest free number. */
#define SHARED_LOWEST_FD 900

static bool shares_table;

/* A race detector follows descriptors by number, for the whole process. It is told of the numbers
 * in our table, so they must be ones that the host does not use. */
extern void __tsan_init(void) __attribute__((weak)); /* NOLINT(bugprone-reserved-identifier) */

void private_fd_start(bool own_table)
{
    shares_table =
        !own_table || __tsan_init || syscall(SYS_close_range, 0U, ~0U, UNSHARE_FIRST) != 0;
}

bool private_fd_adopt(struct private_fd *file, int fd)
{
    int high = shares_table ? fcntl(fd, F_DUPFD_CLOEXEC, SHARED_LOWEST_FD) : -1;
    if (high >= 0) {
        close(fd);
        fd = high;
    }
    struct stat status;
    if (fstat(fd, &status) != 0) {
        close(fd);
        return false;
    }
    *file = (struct private_fd){true, fd, status.st_dev, status.st_ino};
    return true;
}

int private_fd_get(struct private_fd *file)
{
    struct stat status;
    if (file->is_open && shares_table)
        file->is_open = fstat(file->fd, &status) == 0 && status.st_dev == file->device &&
                        status.st_ino == file->inode;
    return file->is_open ? file->fd : -1;
}

void private_fd_close(struct private_fd *file)
{
    if (private_fd_get(file) >= 0)
        close(file->fd);
    file->is_open = false;
}

void private_fd_forget(struct private_fd *file)
{
    if (shares_table)
        private_fd_close(file);
    file->is_open = false;
}
