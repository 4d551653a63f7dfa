#include "server/query/scheduler.h"

#include "request/baseline.h"
#include "server/hosts/connection.h"
#include "server/hosts/control.h"
#include "server/hosts/history_recorder.h"
#include "server/query/json_request.h"
#include "util/fair_queue.h"

#include <uv.h>

/* Each job waits in each of these queues. The first bounds the snapshots in memory, and the last
 * the profiles. Exports pass one more before that, so that small queries never wait for large ones.
 */
static struct fair_queue fanout_queue = {48, 16}, export_queue = {2, 2}, render_queue = {4, 3};

/* For a user who is no administrator. */
#define MOST_WAITING 256

struct job {
    struct gathered_side sides[2];
    uint32_t sides_due;
    struct ticket to_fan_out, to_export, to_render;
    struct recorder_mark mark;
    struct question question;
    struct json_request json_request; /* owns the strings of a line */
    uv_work_t work;
    struct failure failure; /* it has failed if there is a code */
    struct blob *reply;
};

static void render(uv_work_t *work)
{
    struct job *job = work->data;
    if (!job->failure.code[0] && !job->reply)
        job->reply = execute_query(&job->question, job->sides, &job->failure);
    if (!job->reply)
        blob_fill(&job->reply, REPLY_MAX_BYTES, failure_put_json, &job->failure);
}

static void after_render(uv_work_t *work, int status)
{
    (void)status;
    struct job *job = work->data;
    job->question.done(job->question.context, job->reply, &job->failure);
    fanout_free(&job->sides[0].fanout);
    fanout_free(&job->sides[1].fanout);
    json_request_free(&job->json_request);
    fair_queue_leave(&render_queue, &job->to_render);
    fair_queue_leave(&export_queue, &job->to_export);
    fair_queue_leave(&fanout_queue, &job->to_fan_out);
    free(job);
}

static void start_render(void *context)
{
    struct job *job = context;
    job->work.data = job;
    uv_queue_work(uv_default_loop(), &job->work, render, after_render);
}

static void await_render(void *context)
{
    struct job *job = context;
    job->to_render = (struct ticket){start_render, job};
    fair_queue_join(&render_queue, &job->to_render, job->question.peer.uid);
}

static void await_export(void *context)
{
    struct job *job = context;
    job->to_export = (struct ticket){await_render, job};
    if (!job->failure.code[0] && execute_responder(job->question.request.query)->is_heavy)
        fair_queue_join(&export_queue, &job->to_export, job->question.peer.uid);
    else
        await_render(job);
}

static bool reads_history(const struct job *job)
{
    const struct request *baseline = &job->sides[1].request;
    return !job->failure.code[0] && (request_has_window(&job->sides[0].request) ||
                                     (baseline->query && request_has_window(baseline)));
}

static void count_down(struct job *job)
{
    if (--job->sides_due)
        return;
    job->mark = (struct recorder_mark){await_export, job};
    if (reads_history(job))
        recorder_catch_up(&job->mark);
    else
        await_export(job);
}

static void on_gathered(struct fanout *fanout)
{
    count_down(fanout->context);
}

static void on_controlled(void *context, struct blob *reply, const struct failure *failure)
{
    struct job *job = context;
    job->reply = reply;
    job->failure = *failure;
    count_down(job);
}

static bool ask(struct job *job, struct gathered_side *side, const struct selection *selection)
{
    const struct request *request = &side->request;
    if (request->query->control)
        return control_start(request, &job->question.peer, selection, on_controlled, job,
                             &job->failure);
    static const struct selection none;
    if (execute_responder(request->query)->reads_history_only)
        selection = &none;
    side->fanout =
        (struct fanout){on_gathered, job, request->detail, !targets_cover_ended(request)};
    return fanout_start(&side->fanout, selection) || fail_to_answer(&job->failure, -ENOMEM);
}

static void send_out(void *context)
{
    struct job *job = context;
    const struct request *request = &job->question.request;
    size_t count = request->query->has_baseline ? 2 : 1;
    job->sides_due = 1;
    recorder_count_awaited();
    connections_catch_up();
    for (size_t i = 0; i < count && !job->failure.code[0]; i++) {
        struct selection selection;
        struct gathered_side *side = &job->sides[i];
        side->request = count == 1 ? *request
                        : i        ? baseline_earlier_side(request, 0)
                                   : baseline_later_side(request);
        side->asked_ns = clock_ns(CLOCK_MONOTONIC);
        job->sides_due++;
        if (!targets_select(&side->request, &job->question.peer, &selection, &job->failure) ||
            !ask(job, side, &selection))
            job->sides_due--;
        /* Only a worker may look for it in the history. */
        if ((side->unknown_target = selection.unknown_target)) {
            side->absence = job->failure;
            job->failure = (struct failure){0};
        }
        targets_free(&selection);
    }
    count_down(job);
}

static void start(struct job *job)
{
    const struct peer *peer = &job->question.peer;
    if (!job->failure.code[0] && !peer->is_administrator &&
        fair_queue_waiting(&fanout_queue, peer->uid) >= MOST_WAITING)
        fail(&job->failure, "busy",
             "%d of your queries are waiting already. Try again when they are done.", MOST_WAITING);
    job->to_fan_out = (struct ticket){send_out, job};
    if (job->failure.code[0])
        await_render(job);
    else
        fair_queue_join(&fanout_queue, &job->to_fan_out, peer->uid);
}

bool scheduler_ask(const struct question *question)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return false;
    job->question = *question;
    start(job);
    return true;
}

bool scheduler_ask_line(const char *untrusted_line, size_t length, const struct peer *peer,
                        query_done done, void *context)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return false;
    json_request_parse(untrusted_line, length, &job->json_request, &job->failure);
    job->question = (struct question){job->json_request.request, *peer, done, context};
    start(job);
    return true;
}
