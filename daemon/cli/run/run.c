/* `ringprof run`: gathers what a command's processes leave, and reports on it. */
#include "cli/common/commands.h"
#include "cli/common/final_report.h"
#include "cli/common/name_lookup.h"
#include "cli/run/spawn.h"
#include "core/aggregate/replay.h"
#include "core/aggregate/serialize.h"
#include "core/format/parse_value.h"
#include "core/format/snapshot.h"
#include "core/util/atomic_file.h"
#include "core/util/print.h"
#include "profile/merge.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool read_segment(void *fd, void *to, uint32_t offset, uint32_t length)
{
    return pread(*(const int *)fd, to, length, offset) == (ssize_t)length;
}

static int put_replay(struct sink *sink, void *context)
{
    struct spawn *spawn = context;
    struct replay replay;
    struct snapshot_writer writer;
    struct process_info info;
    int error = replay_open(&replay, read_segment, &spawn->segment, 0);
    if (error)
        return error;
    serialize_info(&replay.segment, replay.now.ns, &info);
    info.exit_signal = WIFSIGNALED(spawn->wait_status) ? WTERMSIG(spawn->wait_status) : 0;
    info.state = info.exit_signal ? PROCESS_DIED : PROCESS_EXITED;
    snapshot_begin(&writer, sink);
    error =
        serialize_segment(&replay.segment, &info, replay.now.ns, DETAIL_ALL, snapshot_put, &writer);
    replay_close(&replay);
    return error ? error : snapshot_finish(&writer);
}

/* Another user's process may have put it there. */
static int read_regular(const char *path, struct blob **snapshot)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return -errno;
    int error = fstat(fd, &status) == 0 && S_ISREG(status.st_mode)
                    ? blob_read(snapshot, SNAPSHOT_LIMIT_BYTES, fd)
                    : -EILSEQ;
    close(fd);
    return error;
}

/* Makes one snapshot of all that the processes have left, and removes their files. */
static int gather(const char *folder, struct spawn *spawn, struct blob **all)
{
    char path[PATH_BYTES];
    glob_t found = {0};
    snprintf(path, sizeof path, "%.4000s/%ld.ringprof", folder, (long)spawn->pid);
    if (spawn->segment >= 0 && access(path, F_OK) != 0)
        atomic_file_write(path, put_replay, spawn);
    snprintf(path, sizeof path, "%.4000s/*.ringprof", folder);
    glob(path, 0, NULL, &found);
    struct blob **snapshots = calloc(found.gl_pathc + 1, sizeof(struct blob *));
    size_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        count += snapshots && read_regular(found.gl_pathv[i], &snapshots[count]) == 0;
        unlink(found.gl_pathv[i]);
    }
    int error = count ? merge_side_by_side(snapshots, count, all) : -ENODATA;
    while (count)
        blob_drop(snapshots[--count]);
    free(snapshots);
    globfree(&found);
    return error;
}

static void tell_ending(const struct spawn *spawn)
{
    char message[256], signal[WORD_BYTES];
    if (WIFSIGNALED(spawn->wait_status)) {
        signal_name(WTERMSIG(spawn->wait_status), signal);
        snprintf(message, sizeof message, "the command died of signal %s.", signal);
        print_complaint("ringprof", message);
    }
    if (spawn->survivor) {
        snprintf(message, sizeof message,
                 "the command has ended, but pid %ld runs on as a daemon, and is not in this "
                 "report. Keep it in the foreground, or start ringprofd and use `ringprof report "
                 "%ld`.",
                 (long)spawn->survivor, (long)spawn->survivor);
        print_complaint("ringprof", message);
    }
}

/* A server that root starts has workers of another user. They may write to the inner folder, whose
 * name only the command's processes know. */
static bool make_folders(char *outer, char inner[PATH_BYTES])
{
    uint64_t secret;
    if (getrandom(&secret, sizeof secret, 0) != sizeof secret || !mkdtemp(outer))
        return false;
    snprintf(inner, PATH_BYTES, "%s/%016" PRIx64, outer, secret);
    return mkdir(inner, 0700) == 0 &&
           (geteuid() || (chmod(inner, 01733) == 0 && chmod(outer, 0711) == 0));
}

bool command_run(const struct invocation *invocation, const struct screen *screen,
                 struct failure *failure)
{
    char outer[] = "/tmp/ringprof-run-XXXXXX", folder[PATH_BYTES];
    struct spawn spawn;
    struct blob *all = NULL;
    if (!final_report_check_output(invocation->request.output, failure))
        return false;
    if (!make_folders(outer, folder))
        return fail(failure, "cannot_write", "cannot make a folder in /tmp: %s.", strerror(errno));
    bool is_done = spawn_run(&invocation->request, folder, &spawn, failure);
    if (is_done) {
        tell_ending(&spawn);
        failure->status = WIFSIGNALED(spawn.wait_status) ? 128 + WTERMSIG(spawn.wait_status)
                                                         : WEXITSTATUS(spawn.wait_status);
        is_done =
            gather(folder, &spawn, &all) == 0
                ? final_report_put(invocation, screen,
                                   all = name_lookup_apply(all, invocation->request.output, NULL),
                                   invocation->request.run.sample, failure)
                : fail(failure, "no_profile",
                       "the command left no profile. It may have ended at once without "
                       "running its exit handlers, or have cleared its environment.");
    }
    blob_drop(all);
    rmdir(folder);
    rmdir(outer);
    return is_done;
}
