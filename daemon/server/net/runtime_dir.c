#include "server/net/runtime_dir.h"

#include "core/format/host_protocol.h"
#include "util/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE "daemon.lock"

int runtime_dir_make_path(const char *path, mode_t mode)
{
    char above[PATH_BYTES];
    if (snprintf(above, sizeof above, "%s", path) >= (int)sizeof above)
        return -ENAMETOOLONG;
    for (char *slash = above; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(above, mode) != 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    struct stat status;
    if ((mkdir(path, mode) != 0 && errno != EEXIST) || stat(path, &status) != 0)
        return -errno;
    if (!S_ISDIR(status.st_mode))
        return -ENOTDIR;
    return faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) == 0 ? 0 : -errno;
}

/* Anybody could have made the folder in /tmp before us. */
static bool is_our_own(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool choose(struct runtime_dir *folder, const char *chosen)
{
    int error = 0;
    for (int i = 0; protocol_folder(chosen, i, folder->path); i++) {
        struct sockaddr_un address;
        if (protocol_address(folder->path, PROTOCOL_QUERY_SOCKET, &address) != 0) {
            log_line("the socket path %.200s/%s is too long; the limit is %zu bytes. Set "
                     "RINGPROF_DIR to a shorter folder.",
                     folder->path, PROTOCOL_QUERY_SOCKET, sizeof address.sun_path - 1);
            return false;
        }
        bool is_in_tmp = i == 1;
        error = runtime_dir_make_path(folder->path, geteuid() == 0 && !is_in_tmp ? 0755 : 0700);
        if (!error && is_in_tmp && !is_our_own(folder->path))
            error = -EPERM;
        if (!error)
            return true;
    }
    log_line("cannot use %s for the sockets: %s. Set RINGPROF_DIR to a folder of your own.",
             folder->path, strerror(-error));
    return false;
}

static bool lock(struct runtime_dir *folder)
{
    char path[PATH_BYTES + sizeof LOCK_FILE];
    snprintf(path, sizeof path, "%s/" LOCK_FILE, folder->path);
    struct flock whole = {.l_type = F_WRLCK};
    folder->lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (folder->lock >= 0 && fcntl(folder->lock, F_SETLK, &whole) == 0)
        return true;
    if (folder->lock >= 0 && (errno == EAGAIN || errno == EACCES)) {
        fcntl(folder->lock, F_GETLK, &whole);
        log_line("another ringprofd (pid %ld) is already running on %s. Use that one, stop it, or "
                 "set RINGPROF_DIR to another folder.",
                 (long)whole.l_pid, folder->path);
    } else {
        log_line("cannot lock %s: %s. Set RINGPROF_DIR to a folder of your own.", path,
                 strerror(errno));
    }
    return false;
}

static void unlink_socket(const struct runtime_dir *folder, const char *name)
{
    struct sockaddr_un address;
    if (protocol_address(folder->path, name, &address) == 0)
        unlink(address.sun_path);
}

/* Under the lock, any socket that is there is stale. Anybody who can reach the folder may connect,
 * since peers are judged by their uid. */
static int listen_at(const struct runtime_dir *folder, const char *name, int type, int most_waiting)
{
    struct sockaddr_un address;
    protocol_address(folder->path, name, &address);
    unlink_socket(folder, name);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    mode_t mask = umask(0111);
    bool is_bound = fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof address) == 0;
    umask(mask);
    if (is_bound && listen(fd, most_waiting) == 0)
        return fd;
    log_line("cannot listen on %s: %s. Set RINGPROF_DIR to another folder.", address.sun_path,
             strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

bool runtime_dir_open(struct runtime_dir *folder, const char *chosen)
{
    if (!choose(folder, chosen) || !lock(folder))
        return false;
    /* In this order, so that whoever sees the query socket can attach. */
    folder->queue_socket =
        listen_at(folder, PROTOCOL_QUEUE_SOCKET, SOCK_SEQPACKET, MOST_WAITING_HOSTS);
    folder->host_socket =
        folder->queue_socket < 0
            ? -1
            : listen_at(folder, PROTOCOL_HOST_SOCKET, SOCK_SEQPACKET, PROTOCOL_WAITING_SEGMENTS);
    folder->query_socket = folder->host_socket < 0 ? -1
                                                   : listen_at(folder, PROTOCOL_QUERY_SOCKET,
                                                               SOCK_STREAM, MOST_WAITING_HOSTS);
    if (folder->query_socket < 0)
        runtime_dir_close(folder);
    return folder->query_socket >= 0;
}

void runtime_dir_close(struct runtime_dir *folder)
{
    unlink_socket(folder, PROTOCOL_QUERY_SOCKET);
    unlink_socket(folder, PROTOCOL_HOST_SOCKET);
    unlink_socket(folder, PROTOCOL_QUEUE_SOCKET);
    close(folder->lock);
}
