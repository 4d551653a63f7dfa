#include "core/util/atomic_file.h"

#include "core/util/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LINKS 8

static int fill_and_close(int fd, sink_filler fill, void *context)
{
    struct sink sink;
    sink_open_fd(&sink, fd);
    int error = fill(&sink, context);
    if (!error)
        error = sink_flush(&sink);
    if (close(fd) != 0 && !error)
        error = -errno;
    return error;
}

static size_t folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

/* Whoever made a link chooses the file that is replaced. So it must be our user or root, or, unless
 * we are root, the one whose folder it is. */
static bool may_follow(const char *path, const struct stat *link)
{
    char folder[PATH_BYTES];
    struct stat status;
    if (link->st_uid == 0 || link->st_uid == geteuid())
        return true;
    snprintf(folder, sizeof folder, "%.*s.", (int)folder_length(path), path);
    return geteuid() != 0 && stat(folder, &status) == 0 && status.st_uid == link->st_uid;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_uid == b->st_uid &&
           a->st_mode == b->st_mode;
}

/* Follows links to the file that they name, so that it is replaced and they stay. It stops at one
 * of the kernel's own that names no path, as that of /dev/stdout may. */
static int follow_links(char path[PATH_BYTES], struct stat *status)
{
    char target[PATH_BYTES];
    struct stat after;
    for (int i = 0; i < MAX_LINKS; i++) {
        if (lstat(path, status) != 0)
            return -errno;
        if (!S_ISLNK(status->st_mode))
            return 0;
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0 || !may_follow(path, status) || lstat(path, &after) != 0 ||
            !is_same_file(status, &after) || status->st_ctim.tv_nsec != after.st_ctim.tv_nsec)
            return -EACCES;
        if (target[0] != '/' && memmem(target, (size_t)length, ":[", 2))
            return 0;
        size_t kept = target[0] == '/' ? 0 : folder_length(path);
        if (kept + (size_t)length >= PATH_BYTES)
            return -ENAMETOOLONG;
        memcpy(path + kept, target, (size_t)length);
        path[kept + (size_t)length] = '\0';
    }
    return -ELOOP;
}

/* A pipe or a device, which must still be the one that was looked at. */
static int write_special(const char *path, const struct stat *seen, sink_filler fill, void *context)
{
    struct stat status;
    bool is_link = S_ISLNK(seen->st_mode);
    /* Opening a pipe that nobody reads would wait for ever. */
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (is_link ? 0 : O_NOFOLLOW));
    if (fd < 0)
        return errno == ELOOP ? -EACCES : -errno;
    if (fstat(fd, &status) != 0 || S_ISREG(status.st_mode) ||
        !(is_link || is_same_file(seen, &status))) {
        close(fd);
        return -EACCES;
    }
    fcntl(fd, F_SETFL, 0);
    return fill_and_close(fd, fill, context);
}

int atomic_file_write(const char *path, sink_filler fill, void *context)
{
    char final[PATH_BYTES], draft[PATH_BYTES + 64];
    if (snprintf(final, sizeof final, "%s", path) >= (int)sizeof final)
        return -ENAMETOOLONG;
    if (!path[0])
        return -ENOENT;

    struct stat status;
    int error = follow_links(final, &status);
    if (!error && !S_ISREG(status.st_mode))
        return write_special(final, &status, fill, context);
    /* A link that leads nowhere is itself replaced, but not one to an open file that has no name.
     */
    if (error && (error != -ENOENT || (strcmp(path, final) != 0 && stat(path, &status) == 0)))
        return error;
    if (error)
        snprintf(final, sizeof final, "%s", path);

    snprintf(draft, sizeof draft, "%.*s.ringprof-%ld-%llx.part", (int)folder_length(final), final,
             (long)getpid(), (unsigned long long)clock_ns(CLOCK_MONOTONIC));
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    error = fill_and_close(fd, fill, context);
    if (!error && rename(draft, final) != 0)
        error = -errno;
    if (error)
        unlink(draft);
    return error;
}
