/* `ringprof run`: runs a command, and reports on it. */
#include "cli/attach/results.h"
#include "cli/common/commands.h"
#include "cli/common/final_report.h"
#include "cli/common/name_lookup.h"
#include "cli/run/relay.h"
#include "cli/run/spawn.h"
#include "core/format/parse_value.h"
#include "core/util/print.h"
#include "profile/merge.h"
#include "views/stack_parts.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CRASH_FRAMES 40

/* Or a file of ours would take the number, and get the report. The command finds them closed. */
static void reserve_closed_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) < 0)
            return;
    }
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
                 "the command has ended, but pid %ld runs on as a daemon. Keep it in the "
                 "foreground to have all of it in the report, or use `ringprof attach %ld`.",
                 (long)spawn->survivor, (long)spawn->survivor);
        print_complaint("ringprof", message);
    }
}

static void tell_no_profile(const struct spawn *spawn)
{
    int status = WIFEXITED(spawn->wait_status) ? WEXITSTATUS(spawn->wait_status) : 0;
    /* The loader gives up with one of these. */
    print_complaint("ringprof",
                    status == 1 || status == 127
                        ? "the command failed and left no profile. If the loader has refused it "
                          "for a version of libringprof, rebuild it with this one."
                        : "the command left no profile. It may have ended at once without "
                          "running its exit handlers, or have cleared its environment.");
}

static void tell_crashes(struct blob *all)
{
    struct profile profile = {0};
    struct sink sink;
    sink_open_fd(&sink, STDERR_FILENO);
    if (merge_load(&profile, FOLD_NOTHING, &all, 1) == 0 && profile_finish(&profile) == 0) {
        for (uint32_t i = 0; i < profile.processes.count; i++)
            crash_put_text(&(struct screen){&sink}, &profile, i, CRASH_FRAMES);
    }
    sink_flush(&sink);
    profile_free(&profile);
}

/* Also forgets the error, which `main` would make the exit status. */
static void flush_report(struct sink *sink)
{
    char message[256];
    int error = sink_flush(sink);
    snprintf(message, sizeof message, "cannot write the report to standard output: %s.",
             strerror(-error));
    if (error && error != -EPIPE)
        print_complaint("ringprof", message);
    sink_open_fd(sink, STDOUT_FILENO);
}

/* Says itself what goes wrong. False if the snapshot was asked for, and some of it is lost. */
static bool report(const struct invocation *invocation, const struct screen *screen,
                   const struct spawn *spawn)
{
    const struct request *request = &invocation->request;
    struct failure failure = {0};
    struct blob *all;
    int error = results_finish(&all, request->output || spawn->has_crashes);
    if (error == -ENODATA) {
        tell_no_profile(spawn);
        return true;
    }
    bool is_done = error ? fail_to_answer(&failure, error)
                   : request->run.quiet
                       ? final_report_keep(request->output, screen, all, &failure)
                       : final_report_put(invocation, screen, all, spawn->is_sampled, &failure);
    is_done = is_done && (!spawn->error || fail_to_answer(&failure, spawn->error));
    if (!is_done && invocation->wants_json)
        failure_put_json(screen->sink, &failure);
    flush_report(screen->sink);
    if (!error && spawn->has_crashes)
        tell_crashes(all);
    if (!is_done)
        print_complaint("ringprof", failure.message);
    blob_drop(all);
    return is_done || !request->output;
}

bool command_run(const struct invocation *invocation, const struct screen *screen,
                 struct failure *failure)
{
    const struct request *request = &invocation->request;
    struct spawn spawn;
    reserve_closed_streams();
    if (!final_report_check_output(request->output, failure) ||
        !spawn_run(request, &spawn, failure))
        return false;
    tell_ending(&spawn);
    bool is_done = report(invocation, screen, &spawn);
    failure->status = WIFSIGNALED(spawn.wait_status) ? 128 + WTERMSIG(spawn.wait_status)
                                                     : WEXITSTATUS(spawn.wait_status);
    if (WIFSIGNALED(spawn.wait_status)) {
        name_lookup_stop();
        relay_die_of(WTERMSIG(spawn.wait_status));
    }
    return is_done;
}
