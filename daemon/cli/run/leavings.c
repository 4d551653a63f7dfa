#include "cli/run/leavings.h"

#include "cli/attach/results.h"
#include "cli/run/segments.h"
#include "core/format/snapshot.h"
#include "ingest/exit_status.h"
#include "profile/merge.h"
#include "views/stack_parts.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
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
        segments_listen(own.inner) &&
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

static void note_error(int error)
{
    own.error = own.error ? own.error : error;
}

/* A file that is still being written has another name. */
static void collect_files(pid_t command, bool is_last)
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
        if (is_last || !is_read || info.state != PROCESS_DIED || exit_status_is_over(-1, pid)) {
            bool is_kept_crash =
                is_read && crash_is_known(&info) && own.crashes++ < CRASHES_KEPT_APART;
            bool may_fold = pid != command && !is_last && !is_kept_crash;
            if (is_read) {
                note_error(results_add_snapshot(snapshot, may_fold));
                segments_forget(info.instance);
            }
            unlinkat(dirfd(own.folder), entry->d_name, 0);
        } else {
            segments_keep_back(info.instance);
        }
        blob_drop(snapshot);
    }
}

void leavings_collect(pid_t command)
{
    segments_find(command);
    segments_note_ended(command);
    collect_files(command, false);
    note_error(segments_collect_ended());
}

int leavings_collect_last(pid_t command, int wait_status)
{
    segments_receive();
    collect_files(command, true);
    note_error(segments_collect_all(command, wait_status));
    return own.error;
}

bool leavings_had_crash(void)
{
    return own.crashes;
}

bool leavings_has(pid_t pid)
{
    char name[32];
    snprintf(name, sizeof name, "%ld.ringprof", (long)pid);
    return faccessat(dirfd(own.folder), name, F_OK, 0) == 0;
}

void leavings_close(void)
{
    segments_close();
    if (own.folder)
        closedir(own.folder);
    if (own.inner[0]) {
        rmdir(own.inner);
        rmdir(own.outer);
    }
}
