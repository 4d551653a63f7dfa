#include "server/query/input.h"

#include "profile/merge.h"
#include "query/table.h"
#include "server/history/clock_steps.h"
#include "server/history/last_seen.h"
#include "server/hosts/history_recorder.h"
#include "server/query/shown_snapshots.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#define ALL_TIME ((struct interval){1, UINT64_MAX})

static bool is_meant(void *context, uint64_t uid, uint64_t pid, const char *name)
{
    const struct input *input = context;
    return peer_may_see(input->peer, (uid_t)uid) && targets_include(input->request, pid, name);
}

void input_aim(struct input *input, const struct request *request, const struct peer *peer)
{
    uint64_t ahead_ns = clock_steps_ahead_ns();
    struct interval window = {request->window.from_unix_ns + ahead_ns,
                              min_u64(request->window.to_unix_ns, UINT64_MAX - ahead_ns) +
                                  ahead_ns};
    input->request = request;
    input->peer = peer;
    input->query = (struct range_query){window,
                                        clock_ns(CLOCK_REALTIME) + ahead_ns,
                                        request->detail >= DETAIL_ALL,
                                        {request->match, request->tag, request->search},
                                        is_meant,
                                        input,
                                        input->snapshots,
                                        input->count,
                                        ahead_ns,
                                        recorder_step_ms()};
}

struct sentence {
    char text[LABEL_BYTES + 160];
};

static struct sentence tell_end(const struct last_seen *seen)
{
    struct sentence said;
    char pid[32] = "";
    if (seen->pid)
        snprintf(pid, sizeof pid, ", pid %" PRIu64 ",", seen->pid);
    snprintf(said.text, sizeof said.text, "\"%s\"%s %s at %.60s", seen->name, pid,
             seen->state < PROCESS_EXITED || seen->is_end_unseen ? "was last seen"
             : seen->state == PROCESS_DIED                       ? "died"
                                                                 : "exited",
             time_show_moment(seen->unix_ns, false).text);
    return said;
}

static bool fail_for_emptiness(const struct input *input, struct failure *failure)
{
    const struct request *request = input->request;
    struct interval window = request->window;
    struct last_seen seen;
    char lack[256];
    window.to_unix_ns = min_u64(window.to_unix_ns, clock_ns(CLOCK_REALTIME));
    snprintf(lack, sizeof lack, "the history has nothing%s%.100s%s %s %.100s",
             request->target_count ? " of \"" : "",
             request->target_count ? request->targets[0] : "", request->target_count ? "\"" : "",
             window.from_unix_ns ? "from" : "before",
             window.from_unix_ns ? time_show_interval(window).text
                                 : time_show_moment(window.to_unix_ns, false).text);
    if (!last_seen_find(recorder_history(), &input->query, &seen))
        return fail(failure, "no_history", "%s, nor of any other time. %s", lack,
                    request->target_count
                        ? "Check the name; it covers the time in which the daemon ran."
                        : "It covers the time in which the daemon ran.");
    if (seen.started_unix_ns > window.to_unix_ns)
        return fail(failure, "no_history", "%s. It begins at %s.", lack,
                    time_show_moment(seen.started_unix_ns, false).text);
    return fail(failure, "no_history", "%s: %s.", lack, tell_end(&seen).text);
}

static void take_window(struct input *input)
{
    input->snapshots = &input->window;
    input->count = 1;
}

static bool read_history(struct input *input, struct failure *failure)
{
    int error = range_query_run(recorder_history(), &input->query, &input->window);
    /* The view then says how slow the calls are that were kept. */
    if (!error && input->request->tag && !merge_has_slow_calls(input->window)) {
        blob_drop(input->window);
        input->query.filter.tag = NULL;
        error = range_query_run(recorder_history(), &input->query, &input->window);
    }
    take_window(input);
    return !error || (error == -ENODATA ? fail_for_emptiness(input, failure)
                                        : fail_to_answer(failure, error));
}

/* One that still runs may be about to attach, and its history would pass for the present. */
static bool has_ended(const struct last_seen *seen)
{
    return seen->state >= PROCESS_EXITED ||
           (seen->pid && kill((pid_t)seen->pid, 0) != 0 && errno == ESRCH);
}

/* For a target that ended under an earlier daemon: all of its history, where that can stand in. */
static bool recall(struct input *input, const struct gathered_side *side, struct failure *failure)
{
    const struct request *request = input->request;
    struct request whole = {
        .targets = {side->unknown_target}, .target_count = 1, .window = ALL_TIME};
    struct input asked = {0};
    struct last_seen seen;
    input_aim(&asked, &whole, input->peer);
    if (!recorder_history() || !last_seen_find(recorder_history(), &asked.query, &seen)) {
        *failure = side->absence;
        return false;
    }
    if (request->target_count > 1 || !has_ended(&seen) ||
        (request->detail != DETAIL_TOTALS && request->detail != DETAIL_ALL))
        return fail(
            failure, "no_such_target",
            "%s, and this daemon has only its history. Ask for a range of time, as in `ringprof "
            "report %.100s --last 24h`.",
            tell_end(&seen).text, side->unknown_target);
    input_aim(input, request, input->peer);
    input->query.window = asked.query.window;
    /* A pid means the latest process that had it. */
    if (request_target_kind(side->unknown_target) == TARGET_PID)
        input->query.window.from_unix_ns = seen.started_unix_ns + input->query.ahead_ns;
    return read_history(input, failure);
}

static bool find_shown(struct input *input, struct failure *failure)
{
    input->window = shown_snapshots_find(input->request->load);
    take_window(input);
    return input->window ||
           fail(failure, "no_history", "the daemon no longer has the numbers that the page shows.");
}

bool input_find(struct input *input, const struct gathered_side *side, const struct peer *peer,
                bool only_aims, struct failure *failure)
{
    const struct request *request = &side->request;
    *input = (struct input){request, peer, side->fanout.snapshots, side->fanout.count};
    if (request->load.viewer && strcmp(request->query->name, "export") == 0)
        return find_shown(input, failure);
    if (side->unknown_target)
        return recall(input, side, failure);
    if (!request_has_window(request))
        return input->count || !request->target_count || targets_fail(failure, request->targets[0]);
    if (!recorder_history())
        return fail(failure, "no_history",
                    "this daemon keeps no history. Start it with a --history-size above 0, and a "
                    "--state-dir of its own.");
    input_aim(input, request, peer);
    return only_aims || read_history(input, failure);
}
