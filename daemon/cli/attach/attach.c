/* `ringprof attach`: follows running processes and their children, until it is time to report. */
#include "cli/attach/find_processes.h"
#include "cli/attach/followed.h"
#include "cli/attach/refusal.h"
#include "cli/attach/results.h"
#include "cli/common/commands.h"
#include "cli/common/final_report.h"
#include "core/format/parse_value.h"
#include "core/util/print.h"

#include <stdio.h>
#include <unistd.h>

#define DEFAULT_HZ 99

static bool add_target(const char *target, struct failure *failure)
{
    struct process_list list;
    char name[LABEL_BYTES];
    bool is_found = find_target(target, &list, name, failure), has_one = false, is_refused = false;
    for (uint32_t i = 0; is_found && i < list.found.count; i++) {
        int error = followed_add(list.found.at[i].pid, name);
        has_one |= !error;
        if (error && !is_refused)
            refusal_explain(failure, list.found.at[i].pid, error);
        is_refused |= error && error != -ESRCH;
    }
    if (has_one)
        *failure = (struct failure){0};
    free(list.found.at);
    return has_one;
}

/* But for those that we were started to ignore, as by nohup. */
static sigset_t ending_signals(void)
{
    struct sigaction hang_up;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    return signals;
}

/* The one that has ended the sampling is dropped, so that a second can end the report. */
static void release_signals(const sigset_t *signals)
{
    while (sigtimedwait(signals, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, signals, NULL);
}

static void tell_start(const struct request *request, uint32_t hz)
{
    char message[128];
    snprintf(message, sizeof message, "sampling %u process%s at %u Hz. Ctrl-C ends it%s.",
             followed_count(), followed_count() == 1 ? "" : "es", hz,
             request->attach.duration_ns ? " early" : ", and prints the report");
    if (isatty(STDERR_FILENO))
        print_complaint("ringprof", message);
    followed_tell_refusals();
}

bool command_attach(const struct invocation *invocation, const struct screen *screen,
                    struct failure *failure)
{
    const struct request *request = &invocation->request;
    sigset_t signals = ending_signals();
    struct blob *snapshot;
    struct follow_settings settings = {DEFAULT_HZ};
    if (request->attach.sample)
        parse_rate(request->attach.sample, &settings.hz);
    bool is_done = final_report_check_output(request->output, failure) &&
                   followed_prepare(settings, &signals, failure);
    for (uint32_t i = 0; is_done && i < request->target_count; i++)
        is_done = add_target(request->targets[i], failure);
    if (!is_done)
        return false;
    uint64_t end_ns = request->attach.duration_ns
                          ? clock_ns(CLOCK_MONOTONIC) + request->attach.duration_ns
                          : UINT64_MAX;
    followed_begin();
    tell_start(request, settings.hz);
    while (followed_count() && clock_ns(CLOCK_MONOTONIC) < end_ns && followed_step(end_ns))
        continue;
    int lost = followed_finish();
    release_signals(&signals);
    followed_tell_refusals();
    int error = results_finish(&snapshot, request->output);
    is_done = error ? fail_to_answer(failure, error)
                    : final_report_put(invocation, screen, snapshot, true, failure);
    blob_drop(snapshot);
    return is_done && (!lost || fail_to_answer(failure, lost));
}
