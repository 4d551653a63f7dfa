#include "runtime/collector/arrival_file.h"

#include "core/format/arrival.h"
#include "core/format/host_protocol.h"
#include "core/util/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* The folder is judged first: a stranger's in /tmp could be on a file system that never answers. */
static int open_file(const char *folder)
{
    char path[PATH_BYTES + 32];
    struct stat status;
    if (lstat(folder, &status) != 0 || !protocol_trusts(folder, status.st_uid, geteuid()))
        return -1;
    snprintf(path, sizeof path, "%s/" ARRIVALS_PREFIX "%lu", folder, (unsigned long)geteuid());
    return open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool arrival_file_append(const char *folder, const struct process_info *info, bool is_withdrawn)
{
    struct stat status;
    int fd = open_file(folder);
    if (fd < 0)
        return false;
    struct arrival arrival = {info->instance, clock_ns(CLOCK_REALTIME) / NS_PER_MS,
                              arrival_pid_namespace(), (uint32_t)info->pid, is_withdrawn};
    memcpy(arrival.name, info->name, sizeof arrival.name);
    /* Each that is there may yet be withdrawn. */
    off_t most_bytes = (off_t)sizeof arrival * MOST_ARRIVALS * (is_withdrawn ? 2 : 1);
    bool is_written = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
                      status.st_size && status.st_size <= most_bytes &&
                      protocol_trusts(folder, status.st_uid, geteuid()) &&
                      write(fd, &arrival, sizeof arrival) == sizeof arrival;
    close(fd);
    return is_written;
}
