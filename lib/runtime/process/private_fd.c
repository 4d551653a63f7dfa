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

void descriptor_start(bool own_table)
{
    shares_table =
        !own_table || __tsan_init || syscall(SYS_close_range, 0U, ~0U, UNSHARE_FIRST) != 0;
}

bool descriptor_adopt(struct descriptor *descriptor, int fd)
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
    *descriptor = (struct descriptor){true, fd, status.st_dev, status.st_ino};
    return true;
}

int descriptor_get(struct descriptor *descriptor)
{
    struct stat status;
    if (descriptor->is_open && shares_table)
        descriptor->is_open = fstat(descriptor->fd, &status) == 0 &&
                              status.st_dev == descriptor->device &&
                              status.st_ino == descriptor->inode;
    return descriptor->is_open ? descriptor->fd : -1;
}

void descriptor_close(struct descriptor *descriptor)
{
    if (descriptor_get(descriptor) >= 0)
        close(descriptor->fd);
    descriptor->is_open = false;
}

void descriptor_forget(struct descriptor *descriptor)
{
    if (shares_table)
        descriptor_close(descriptor);
    descriptor->is_open = false;
}
