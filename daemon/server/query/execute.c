#include "server/query/execute.h"

#include "export/formats.h"
#include "export/page_file.h"
#include "profile/merge.h"
#include "request/baseline.h"
#include "server/history/clock_steps.h"
#include "server/history/range_query.h"
#include "server/hosts/history_recorder.h"
#include "server/store/metrics_file.h"
#include "server/store/snapshot_dir.h"

/* The snapshots that one side of a request comes down to. */
struct input {
    const struct request *request;
    const struct peer *peer;
    struct blob *const *snapshots;
    size_t count;
    struct range_query query;
    struct blob *window;
};

static bool is_meant(void *context, uint64_t uid, uint64_t pid, const char *name)
{
    const struct input *input = context;
    return peer_may_see(input->peer, (uid_t)uid) && targets_include(input->request, pid, name);
}

static bool fail_for_emptiness(const struct request *request, struct failure *failure)
{
    struct interval window = request->window;
    window.to_unix_ns = min_u64(window.to_unix_ns, clock_ns(CLOCK_REALTIME));
    return fail(failure, "no_history",
                "the history has nothing%s%.100s%s %s %s. Check the name and the time zone; it "
                "covers the time in which the daemon ran.",
                request->target_count ? " of \"" : "",
                request->target_count ? request->targets[0] : "", request->target_count ? "\"" : "",
                window.from_unix_ns ? "from" : "before",
                window.from_unix_ns ? time_show_interval(window).text
                                    : time_show_moment(window.to_unix_ns, false).text);
}

/* At the history, for the request's window. */
static void aim(struct input *input, const struct request *request, const struct peer *peer)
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

static bool find_input(struct input *input, const struct gathered_side *side,
                       const struct peer *peer, struct failure *failure)
{
    const struct request *request = &side->request;
    *input = (struct input){request, peer, side->fanout.snapshots, side->fanout.count};
    if (!request_has_window(request))
        return input->count || !request->target_count || targets_fail(failure, request->targets[0]);
    if (!recorder_history())
        return fail(failure, "no_history",
                    "this daemon keeps no history. Start it with a --history-size above 0, and a "
                    "--state-dir of its own.");
    aim(input, request, peer);
    if (execute_responder(request->query)->reads_history_only)
        return true;
    int error = range_query_run(recorder_history(), &input->query, &input->window);
    /* The view then says how slow the calls are that were kept. */
    if (!error && request->tag && !merge_has_slow_calls(input->window)) {
        blob_drop(input->window);
        input->query.filter.tag = NULL;
        error = range_query_run(recorder_history(), &input->query, &input->window);
    }
    input->snapshots = &input->window;
    input->count = 1;
    return !error || (error == -ENODATA ? fail_for_emptiness(request, failure)
                                        : fail_to_answer(failure, error));
}

struct execution {
    const struct question *question;
    uint64_t asked_ns;
    struct input sides[2];
};

static int load(struct profile *profile, const struct input *input, const struct blob *earlier)
{
    int error =
        merge_load(profile, earlier ? FOLD_ALL : FOLD_NOTHING, input->snapshots, input->count);
    error = error || !earlier ? error : profile_subtract(profile, earlier);
    return error ? error : profile_finish(profile);
}

static int put_trend(struct sink *sink, void *context)
{
    const struct input *input = &((const struct execution *)context)->sides[0];
    return timeseries_put_json(recorder_history(), &input->query, input->request, sink);
}

static struct blob *ask_trend(void *context, const struct request *trend)
{
    struct execution execution = {0};
    struct blob *reply;
    aim(&execution.sides[0], trend, ((const struct input *)context)->peer);
    return blob_fill(&reply, REPLY_MAX_BYTES, put_trend, &execution) ? NULL : reply;
}

static int put_loaded(struct sink *sink, const struct execution *execution, exporter *put)
{
    const struct request *request = &execution->question->request;
    struct profile profile, baseline = {0};
    const struct input *input = &execution->sides[0];
    const struct page_sources sources = {input->snapshots,
                                         input->count,
                                         input->query.latest,
                                         input->query.latest_count,
                                         recorder_history() ? ask_trend : NULL,
                                         (void *)input};
    int error = load(&profile, input, execution->question->earlier);
    profile.sources = &sources;
    if (!error && request->query->has_baseline)
        error = load(profile.baseline = &baseline, &execution->sides[1], NULL);
    if (!error)
        error = put ? put(&profile, request, sink)
                    : metrics_file_put(&profile, execution->asked_ns, sink);
    profile_free(&baseline);
    profile_free(&profile);
    return error;
}

static int put_view(struct sink *sink, void *execution)
{
    return put_loaded(sink, execution, query_put_json);
}

static int put_export(struct sink *sink, void *context)
{
    const struct execution *execution = context;
    return put_loaded(sink, execution, execution->question->request.export.format->put);
}

static int put_metrics(struct sink *sink, void *execution)
{
    return put_loaded(sink, execution, NULL);
}

static int put_dump(struct sink *sink, void *context)
{
    const struct input *input = &((const struct execution *)context)->sides[0];
    struct blob *snapshot;
    int error = merge_side_by_side(input->snapshots, input->count, &snapshot);
    if (error)
        return error;
    struct json json = json_start(sink);
    json_base64(&json, "snapshot", snapshot->bytes, snapshot->length);
    blob_drop(snapshot);
    return json_finish(&json);
}

static int put_storage(struct sink *sink, void *unused)
{
    (void)unused;
    char reason[128];
    struct history *history = recorder_history();
    uint64_t held_bytes = 0;
    int error = snapshot_dir_check();
    if (history) {
        pthread_mutex_lock(&history->lock);
        held_bytes = history->held_bytes;
        error = error || !held_bytes ? error : history->write_error;
        pthread_mutex_unlock(&history->lock);
    }
    struct json json = json_start(sink);
    json_string(&json, "state_dir", snapshot_dir_path());
    json_string(&json, "write_error", error ? strerror_r(-error, reason, sizeof reason) : NULL);
    json_number(&json, "unwritten_bytes", held_bytes);
    return json_finish(&json);
}

static int save_totals(const struct input *input, struct blob **reply)
{
    struct profile profile;
    int error = merge_load(&profile, FOLD_ALL, input->snapshots, input->count);
    error = error ? error : save_profile(&profile, SAVE_TOTALS, reply);
    profile_free(&profile);
    return error;
}

const struct responder *execute_responder(const struct query *query)
{
    static const struct responder responders[] = {
        {"dump", put_dump, 3 * REPLY_MAX_BYTES},
        {"export", put_export, REPLY_MAX_BYTES, .is_heavy = true},
        {"metrics", put_metrics, REPLY_MAX_BYTES},
        {"trend", put_trend, REPLY_MAX_BYTES, .reads_history_only = true},
        {"storage", put_storage, REPLY_MAX_BYTES, .reads_history_only = true},
        {NULL, put_view, REPLY_MAX_BYTES},
    };
    const struct responder *found = responders;
    while (found->query && strcmp(found->query, query->name) != 0)
        found++;
    return found;
}

static int put_encoded(struct sink *sink, void *context)
{
    const struct question *question = ((const struct execution *)context)->question;
    return question->encode(sink, execute_responder(question->request.query)->put, context);
}

static int make(struct execution *execution, struct blob **reply)
{
    const struct responder *responder = execute_responder(execution->question->request.query);
    if (execution->question->is_first_of_two)
        return save_totals(&execution->sides[0], reply);
    return blob_fill(reply, responder->most_bytes,
                     execution->question->encode ? put_encoded : responder->put, execution);
}

struct blob *execute_query(const struct question *question, const struct gathered_side sides[2],
                           struct failure *failure)
{
    struct execution execution = {question, sides[0].asked_ns};
    struct blob *reply = NULL;
    struct gathered_side baseline = sides[1];
    struct process_info info;
    bool is_diff = question->request.query->has_baseline;
    bool is_found = find_input(&execution.sides[0], &sides[0], &question->peer, failure);
    if (is_found && is_diff && execution.sides[0].window &&
        merge_first_info(execution.sides[0].window, &info) == 0)
        baseline.request = baseline_earlier_side(&question->request, info.window_unix_ns);
    if (is_found &&
        (!is_diff || find_input(&execution.sides[1], &baseline, &question->peer, failure))) {
        int error = make(&execution, &reply);
        if (error)
            fail_to_answer(failure, error);
    }
    blob_drop(execution.sides[0].window);
    blob_drop(execution.sides[1].window);
    return reply;
}
