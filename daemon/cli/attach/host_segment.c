#include "cli/attach/host_segment.h"

#include "core/format/host_protocol.h"
#include "core/shm/segment.h"
#include "core/util/proc.h"
#include "util/procfs.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

/* A folder has two links, and one more for each folder in it. */
static bool may_have_collector(pid_t pid)
{
    struct stat threads;
    return stat(proc_path(pid, "task").text, &threads) == 0 && threads.st_nlink > 3;
}

/* The descriptor is in the collector's own table. */
int host_segment_open(pid_t pid)
{
    static const char wanted[] = "/memfd:ringprof (";
    uint32_t collector =
        may_have_collector(pid) ? procfs_find_thread(pid, PROTOCOL_COLLECTOR_NAME) : 0;
    char target[32];
    glob_t found;
    int fd = -1;
    if (!collector ||
        glob(proc_path(pid, "task/%u/fd/*", collector).text, GLOB_NOSORT, NULL, &found) != 0)
        return -1;
    for (size_t i = 0; i < found.gl_pathc && fd < 0; i++) {
        if (readlink(found.gl_pathv[i], target, sizeof target) >= (ssize_t)strlen(wanted) &&
            memcmp(target, wanted, strlen(wanted)) == 0)
            fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    }
    globfree(&found);
    return fd;
}

bool host_segment_read_info(int fd, struct process_info *info)
{
    struct header untrusted;
    bool is_read = pread(fd, &untrusted, sizeof untrusted, 0) == sizeof untrusted &&
                   untrusted.magic == SEGMENT_MAGIC && untrusted.version == SEGMENT_VERSION;
    if (is_read)
        *info = untrusted.info;
    return is_read;
}

bool host_segment_info(pid_t pid, struct process_info *info)
{
    int fd = host_segment_open(pid);
    if (fd < 0)
        return false;
    bool is_read = host_segment_read_info(fd, info);
    close(fd);
    return is_read;
}
