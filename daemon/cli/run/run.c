/* `ringprof run`: gathers what a command's processes leave, and reports on it. */
#include "cli/common/commands.h"
#include "cli/common/load_targets.h"
#include "cli/run/spawn.h"
#include "core/aggregate/replay.h"
#include "core/aggregate/serialize.h"
#include "core/format/parse_value.h"
#include "core/format/snapshot.h"
#include "core/util/atomic_file.h"
#include "core/util/print.h"
#include "profile/merge.h"

#include <glob.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROWS_BY_DEFAULT 25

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

/* Makes one file of all that the processes have left, and removes the rest. */
static int gather(const char *folder, struct spawn *spawn, const char *whole)
{
    char path[PATH_BYTES];
    glob_t found = {0};
    snprintf(path, sizeof path, "%.4000s/%ld.ringprof", folder, (long)spawn->pid);
    if (spawn->segment >= 0 && access(path, F_OK) != 0)
        atomic_file_write(path, put_replay, spawn);
    snprintf(path, sizeof path, "%.4000s/*.ringprof", folder);
    glob(path, 0, NULL, &found);
    struct blob **snapshots = calloc(found.gl_pathc + 1, sizeof(struct blob *)), *all = NULL;
    size_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        count += snapshots && targets_read_file(found.gl_pathv[i], &snapshots[count]) == 0;
        unlink(found.gl_pathv[i]);
    }
    int error = count ? merge_side_by_side(snapshots, count, &all) : -ENODATA;
    error = error ? error : blob_write_file(all, whole);
    blob_drop(all);
    while (count)
        blob_drop(snapshots[--count]);
    free(snapshots);
    globfree(&found);
    return error;
}

static int put_report(const struct invocation *invocation, struct profile *profile,
                      const struct screen *screen)
{
    struct request request;
    struct failure unused;
    bool has_samples = profile->samples.nodes.count || invocation->request.run.sample;
    bool has_scopes = profile->merged.list.count > 1;
    int error = 0;
    for (int turn = 0; turn < 2 && !error; turn++) {
        if (turn ? !has_samples || (has_scopes && invocation->wants_json)
                 : has_samples && !has_scopes)
            continue;
        query_start(&request, turn ? "hits" : "report", TRANSPORT_COMMAND_LINE, &unused);
        request.limit = invocation->request.limit;
        if (invocation->wants_json)
            return query_put_json(profile, &request, screen->sink);
        request.limit = request.limit == UINT64_MAX ? ROWS_BY_DEFAULT : request.limit;
        sink_puts(screen->sink, "\n");
        error = request.query->put_text(profile, &request, screen);
    }
    if (!has_samples && !has_scopes)
        screen_say(screen, TONE_PLAIN,
                   "For a program without scopes, use `ringprof run --sample 99`.");
    return error;
}

static bool report(const struct invocation *invocation, const struct screen *screen,
                   const char *whole, struct failure *failure)
{
    struct loaded_targets sources;
    const char *output = invocation->request.output;
    bool is_done =
        targets_load(&sources, &(struct request){.targets = {whole}, .target_count = 1}, failure);
    int error = is_done ? put_report(invocation, &sources.profile, screen) : 0;
    if (error)
        is_done = fail_to_answer(failure, error);
    if (is_done && output && (error = blob_write_file(sources.snapshots[0], output)))
        is_done =
            fail(failure, "cannot_write", "cannot write %.500s: %s.", output, strerror(-error));
    targets_free(&sources);
    return is_done;
}

/* Before the command runs, or a long run could be lost to a slip of the keyboard. */
static bool check_output(const char *output, struct failure *failure)
{
    char folder[PATH_BYTES];
    const char *slash = output ? strrchr(output, '/') : NULL;
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash - output + 1) : 0,
             slash ? output : "");
    return !output || access(output, W_OK) == 0 || access(folder, W_OK) == 0 ||
           fail(failure, "cannot_write",
                "cannot write %.500s: %s. Give -o a file in a folder that you can write to.",
                output, strerror(errno));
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

bool command_run(const struct invocation *invocation, const struct screen *screen,
                 struct failure *failure)
{
    char folder[] = "/tmp/ringprof-run-XXXXXX", whole[PATH_BYTES];
    struct spawn spawn;
    if (!check_output(invocation->request.output, failure))
        return false;
    if (!mkdtemp(folder))
        return fail(failure, "cannot_write", "cannot make a folder in /tmp: %s.", strerror(errno));
    snprintf(whole, sizeof whole, "%s/all", folder);
    bool is_done = spawn_run(&invocation->request, folder, &spawn, failure);
    if (is_done) {
        tell_ending(&spawn);
        failure->status = WIFSIGNALED(spawn.wait_status) ? 128 + WTERMSIG(spawn.wait_status)
                                                         : WEXITSTATUS(spawn.wait_status);
        is_done = gather(folder, &spawn, whole) == 0
                      ? report(invocation, screen, whole, failure)
                      : fail(failure, "no_profile",
                             "the command left no profile. It may have ended at once without "
                             "running its exit handlers, or have cleared its environment.");
    }
    unlink(whole);
    rmdir(folder);
    return is_done;
}
