#include "core/sampler/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Opening a device or a pipe could wait, or act. An overlay shows another device than the map. */
static int open_if_same(const char *path, const struct mapping *mapping, bool compares_device)
{
    struct stat status;
    bool is_same = stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                   status.st_ino == mapping->inode &&
                   (!compares_device || status.st_dev == mapping->device);
    return is_same ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
}

int mapped_file_open(pid_t pid, const struct mapped_file *file)
{
    const struct mapping *first = &file->first;
    char path[PATH_BYTES + sizeof(struct proc_path)];
    if (!first->inode)
        return -1;
    snprintf(path, sizeof path, "%s%s", pid ? proc_path(pid, "root").text : "", first->path);
    int fd = open_if_same(path, first, false);
    /* A process that has ended, or has changed its root, is no way in. */
    fd = fd < 0 && pid ? open_if_same(first->path, first, true) : fd;
    ssize_t length = fd < 0 ? readlink(proc_path(pid, "exe").text, path, sizeof path) : 0;
    if (length == (ssize_t)strlen(first->path) && memcmp(path, first->path, (size_t)length) == 0)
        fd = open_if_same(proc_path(pid, "exe").text, first, false);
    /* This one is for root alone. */
    return fd >= 0 ? fd
                   : open_if_same(
                         proc_path(pid, "map_files/%" PRIx64 "-%" PRIx64, first->start, first->end)
                             .text,
                         first, false);
}

int mapped_file_open_perf_map(pid_t pid, pid_t inner_pid)
{
    struct stat status, process;
    int fd = open(proc_path(pid, "root/tmp/perf-%ld.map", (long)inner_pid).text,
                  O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW);
    /* Anybody may have put one there. */
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                   stat(proc_path(pid, ".").text, &process) == 0 &&
                   (!status.st_uid || status.st_uid == process.st_uid)))
        return fd;
    close(fd);
    return -1;
}

size_t mapped_file_path(const struct mapped_file *file, char *path, size_t room)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(file->first.path), suffix = strlen(deleted);
    if (length > suffix && strcmp(file->first.path + length - suffix, deleted) == 0)
        length -= suffix;
    length = min_u64(length, room);
    memcpy(path, file->first.path, length);
    return length;
}
