/* `ringprof run`: runs a command, and reports on it. */
#include "cli/attach/results.h"
#include "cli/common/commands.h"
#include "cli/common/final_report.h"
#include "cli/run/spawn.h"
#include "core/format/parse_value.h"
#include "core/util/print.h"

#include <stdio.h>
#include <sys/wait.h>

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

bool command_run(const struct invocation *invocation, const struct screen *screen,
                 struct failure *failure)
{
    const struct request *request = &invocation->request;
    struct spawn spawn;
    struct blob *all;
    if (!final_report_check_output(request->output, failure) ||
        !spawn_run(request, &spawn, failure))
        return false;
    tell_ending(&spawn);
    failure->status = WIFSIGNALED(spawn.wait_status) ? 128 + WTERMSIG(spawn.wait_status)
                                                     : WEXITSTATUS(spawn.wait_status);
    int error = results_finish(&all, request->output);
    if (error == -ENODATA) {
        /* The status stays the command's, for a script that goes by it. */
        print_complaint("ringprof",
                        "the command left no profile. It may have ended at once without "
                        "running its exit handlers, or have cleared its environment.");
        return true;
    }
    bool is_done = error ? fail_to_answer(failure, error)
                         : final_report_put(invocation, screen, all, spawn.is_sampled, failure);
    blob_drop(all);
    return is_done && (!spawn.error || fail_to_answer(failure, spawn.error));
}
