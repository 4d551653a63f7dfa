#include "server/query/execute.h"

#include "export/formats.h"
#include "export/page_file.h"
#include "profile/merge.h"
#include "request/baseline.h"
#include "server/hosts/history_recorder.h"
#include "server/query/shown_snapshots.h"
#include "server/store/metrics_file.h"
#include "server/store/snapshot_dir.h"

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
    input_aim(&execution.sides[0], trend, ((const struct input *)context)->peer);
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

static int put_page(struct sink *sink, void *context)
{
    const struct input *input = &((const struct execution *)context)->sides[0];
    if (input->request->load.viewer)
        shown_snapshots_keep(input->request->load, input->snapshots, input->count);
    return put_view(sink, context);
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
        {"page", put_page, REPLY_MAX_BYTES},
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
    bool only_aims = execute_responder(question->request.query)->reads_history_only;
    bool is_found = input_find(&execution.sides[0], &sides[0], &question->peer, only_aims, failure);
    if (is_found && is_diff && request_has_window(&sides[0].request) &&
        merge_first_info(execution.sides[0].window, &info) == 0)
        baseline.request = baseline_earlier_side(&question->request, info.window_unix_ns);
    if (is_found &&
        (!is_diff || input_find(&execution.sides[1], &baseline, &question->peer, false, failure))) {
        int error = make(&execution, &reply);
        if (error)
            fail_to_answer(failure, error);
    }
    blob_drop(execution.sides[0].window);
    blob_drop(execution.sides[1].window);
    return reply;
}
