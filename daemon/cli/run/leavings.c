#include "cli/run/leavings.h"

#include "cli/attach/results.h"
#include "core/aggregate/replay.h"
#include "core/aggregate/serialize.h"
#include "core/format/snapshot.h"
#include "core/util/atomic_file.h"
#include "profile/merge.h"
#include "views/stack_parts.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Folding a process into others loses the stack of its crash. */
#define CRASHES_KEPT_APART 16

static struct {
    char outer[PATH_BYTES], inner[PATH_BYTES];
    DIR *folder;
    int error;
    uint64_t crashes;
} own;

/* A server that root starts has workers of another user. They may write to the inner folder, whose
 * name only the command's processes know. */
static bool open_in(const char *parent)
{
    char absolute[PATH_BYTES];
    uint64_t secret;
    if (realpath(parent, absolute))
        snprintf(own.outer, sizeof own.outer, "%.3900s/ringprof-run-XXXXXX", absolute);
    if (own.outer[0] && getrandom(&secret, sizeof secret, 0) == sizeof secret && mkdtemp(own.outer))
        snprintf(own.inner, sizeof own.inner, "%.4000s/%016" PRIx64, own.outer, secret);
    if (own.inner[0] && mkdir(own.inner, 0700) == 0 && (own.folder = opendir(own.inner)) &&
        (geteuid() || (chmod(own.inner, 01733) == 0 && chmod(own.outer, 0711) == 0)))
        return true;
    int error = errno;
    leavings_close();
    memset(&own, 0, sizeof own);
    errno = error;
    return false;
}

const char *leavings_open(struct failure *failure)
{
    const char *parent = getenv("TMPDIR");
    if ((parent && parent[0] && open_in(parent)) || open_in(P_tmpdir))
        return own.inner;
    fail(failure, "cannot_write",
         "cannot make a folder in " P_tmpdir ": %s. Set TMPDIR to one that you can write to.",
         strerror(errno));
    return NULL;
}

/* Another user's process may have put it there. */
static int read_regular(const char *name, struct blob **snapshot)
{
    struct stat status;
    int fd =
        openat(dirfd(own.folder), name, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return -errno;
    int error = fstat(fd, &status) == 0 && S_ISREG(status.st_mode)
                    ? blob_read(snapshot, SNAPSHOT_LIMIT_BYTES, fd)
                    : -EILSEQ;
    close(fd);
    return error;
}

/* A file that is still being written has another name. */
int leavings_collect(pid_t command, bool is_last)
{
    rewinddir(own.folder);
    for (const struct dirent *entry; (entry = readdir(own.folder));) {
        char *ending;
        pid_t pid = (pid_t)strtol(entry->d_name, &ending, 10);
        struct blob *snapshot = NULL;
        struct process_info info;
        if (pid <= 0 || strcmp(ending, ".ringprof") != 0 || (pid == command && !is_last))
            continue;
        bool is_read =
            read_regular(entry->d_name, &snapshot) == 0 && merge_first_info(snapshot, &info) == 0;
        if (is_last || !is_read || info.state != PROCESS_DIED ||
            (kill(pid, 0) != 0 && errno == ESRCH)) {
            bool is_kept_crash =
                is_read && crash_is_known(&info) && own.crashes++ < CRASHES_KEPT_APART;
            bool may_fold = pid != command && !is_last && !is_kept_crash;
            int error = is_read ? results_add_snapshot(snapshot, may_fold) : 0;
            own.error = own.error ? own.error : error;
            unlinkat(dirfd(own.folder), entry->d_name, 0);
        }
        blob_drop(snapshot);
    }
    return own.error;
}

bool leavings_had_crash(void)
{
    return own.crashes;
}

struct ending {
    int segment, wait_status;
};

static bool read_segment(void *fd, void *to, uint32_t offset, uint32_t length)
{
    return pread(*(const int *)fd, to, length, offset) == (ssize_t)length;
}

static int put_replay(struct sink *sink, void *context)
{
    struct ending *ending = context;
    struct replay replay;
    struct snapshot_writer writer;
    struct process_info info;
    int error = replay_open(&replay, read_segment, &ending->segment, 0);
    if (error)
        return error;
    serialize_info(&replay.segment, replay.now.ns, &info);
    info.exit_signal = WIFSIGNALED(ending->wait_status) ? WTERMSIG(ending->wait_status) : 0;
    info.state = info.exit_signal ? PROCESS_DIED : PROCESS_EXITED;
    snapshot_begin(&writer, sink);
    error =
        serialize_segment(&replay.segment, &info, replay.now.ns, DETAIL_ALL, snapshot_put, &writer);
    replay_close(&replay);
    return error ? error : snapshot_finish(&writer);
}

static const char *path_of(pid_t pid)
{
    static char path[2 * PATH_BYTES];
    snprintf(path, sizeof path, "%s/%ld.ringprof", own.inner, (long)pid);
    return path;
}

bool leavings_has(pid_t pid)
{
    return access(path_of(pid), F_OK) == 0;
}

void leavings_replay(pid_t command, int segment, int wait_status)
{
    if (segment >= 0 && !leavings_has(command))
        atomic_file_write(path_of(command), put_replay, &(struct ending){segment, wait_status});
}

void leavings_close(void)
{
    if (own.folder)
        closedir(own.folder);
    if (own.inner[0]) {
        rmdir(own.inner);
        rmdir(own.outer);
    }
}
