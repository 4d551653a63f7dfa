#include "server/query/execute.h"

#include "export/formats.h"
#include "profile/merge.h"
#include "profile/save.h"
#include "request/baseline.h"
#include "server/history/clock_steps.h"
#include "server/history/timeseries.h"
#include "server/hosts/history_recorder.h"
#include "server/store/metrics_file.h"

#include <errno.h>
#include <string.h>

/* The snapshots that one side of a request comes down to. */
struct material {
    const struct request *request;
    const struct peer *peer;
    struct blob *const *snapshots;
    size_t count;
    struct recall recall;
    struct blob *window;
};

static bool is_meant(void *context, uint64_t uid, uint64_t pid, const char *name)
{
    const struct material *material = context;
    return peer_may_see(material->peer, (uid_t)uid) &&
           targets_include(material->request, pid, name);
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
                window.from_unix_ns ? when_interval(window).text
                                    : when_moment(window.to_unix_ns, false).text);
}

static bool find_material(struct material *material, const struct side_gathered *side,
                          const struct peer *peer, struct failure *failure)
{
    const struct request *request = &side->request;
    *material = (struct material){request, peer, side->gathering.snapshots, side->gathering.count};
    if (!request_has_window(request))
        return material->count || !request->target_count ||
               targets_fail(failure, request->targets[0]);
    if (!recorder_archive())
        return fail(failure, "no_history",
                    "this daemon keeps no history. Start it with a --history-size above 0, and a "
                    "--state-dir of its own.");
    uint64_t ahead_ns = wall_ahead_ns();
    struct interval window = {request->window.from_unix_ns + ahead_ns,
                              min_u64(request->window.to_unix_ns, UINT64_MAX - ahead_ns) +
                                  ahead_ns};
    material->recall = (struct recall){window,
                                       clock_ns(CLOCK_REALTIME) + ahead_ns,
                                       request->detail == DETAIL_ALL,
                                       request->match,
                                       request->tag,
                                       is_meant,
                                       material,
                                       material->snapshots,
                                       material->count,
                                       ahead_ns,
                                       recorder_step_ms()};
    if (reply_responder(request->query)->reads_history_only)
        return true;
    int error = recall_window(recorder_archive(), &material->recall, &material->window);
    material->snapshots = &material->window;
    material->count = 1;
    return !error || (error == -ENODATA ? fail_for_emptiness(request, failure)
                                        : fail_to_answer(failure, error));
}

struct making {
    const struct question *question;
    uint64_t asked_ns;
    struct material sides[2];
};

static int load(struct profile *profile, const struct material *material,
                const struct blob *earlier)
{
    int error = combine_load(profile, earlier ? FOLD_ALL : FOLD_NOTHING, material->snapshots,
                             material->count);
    error = error || !earlier ? error : profile_subtract(profile, earlier);
    return error ? error : profile_finish(profile);
}

static int put_loaded(struct sink *sink, const struct making *making, exporter *put)
{
    const struct request *request = &making->question->request;
    struct profile profile, baseline = {0};
    int error = load(&profile, &making->sides[0], making->question->earlier);
    if (!error && request->query->has_baseline)
        error = load(profile.baseline = &baseline, &making->sides[1], NULL);
    if (!error)
        error = put ? put(&profile, request, sink) : scrape_put(&profile, making->asked_ns, sink);
    profile_free(&baseline);
    profile_free(&profile);
    return error;
}

static int put_view(struct sink *sink, void *making)
{
    return put_loaded(sink, making, query_put_json);
}

static int put_export(struct sink *sink, void *context)
{
    const struct making *making = context;
    return put_loaded(sink, making, making->question->request.export.format->put);
}

static int put_metrics(struct sink *sink, void *making)
{
    return put_loaded(sink, making, NULL);
}

static int put_dump(struct sink *sink, void *context)
{
    const struct material *material = &((const struct making *)context)->sides[0];
    struct blob *snapshot;
    int error = combine_side_by_side(material->snapshots, material->count, &snapshot);
    if (error)
        return error;
    struct json json = json_start(sink);
    json_base64(&json, "snapshot", snapshot->bytes, snapshot->length);
    blob_drop(snapshot);
    return json_finish(&json);
}

static int put_trend(struct sink *sink, void *context)
{
    const struct material *material = &((const struct making *)context)->sides[0];
    return trend_put_json(recorder_archive(), &material->recall, material->request, sink);
}

static int save_totals(const struct material *material, struct blob **reply)
{
    struct profile profile;
    int error = combine_load(&profile, FOLD_ALL, material->snapshots, material->count);
    error = error ? error : save_profile(&profile, SAVE_TOTALS, reply);
    profile_free(&profile);
    return error;
}

const struct responder *reply_responder(const struct query *query)
{
    static const struct responder responders[] = {
        {"dump", put_dump, 3 * REPLY_MAX_BYTES},
        {"export", put_export, REPLY_MAX_BYTES, .is_heavy = true},
        {"metrics", put_metrics, REPLY_MAX_BYTES},
        {"trend", put_trend, REPLY_MAX_BYTES, .reads_history_only = true},
        {NULL, put_view, REPLY_MAX_BYTES},
    };
    const struct responder *found = responders;
    while (found->query && strcmp(found->query, query->name) != 0)
        found++;
    return found;
}

static int put_encoded(struct sink *sink, void *context)
{
    const struct question *question = ((const struct making *)context)->question;
    return question->encode(sink, reply_responder(question->request.query)->put, context);
}

static int make(struct making *making, struct blob **reply)
{
    const struct responder *responder = reply_responder(making->question->request.query);
    if (making->question->is_first_of_two)
        return save_totals(&making->sides[0], reply);
    return blob_fill(reply, responder->most_bytes,
                     making->question->encode ? put_encoded : responder->put, making);
}

struct blob *reply_make(const struct question *question, const struct side_gathered sides[2],
                        struct failure *failure)
{
    struct making making = {question, sides[0].asked_ns};
    struct blob *reply = NULL;
    struct side_gathered baseline = sides[1];
    struct facts facts;
    bool is_diff = question->request.query->has_baseline;
    bool is_found = find_material(&making.sides[0], &sides[0], &question->peer, failure);
    if (is_found && is_diff && making.sides[0].window &&
        combine_first_facts(making.sides[0].window, &facts) == 0)
        baseline.request = baseline_earlier_side(&question->request, facts.window_unix_ns);
    if (is_found &&
        (!is_diff || find_material(&making.sides[1], &baseline, &question->peer, failure))) {
        int error = make(&making, &reply);
        if (error)
            fail_to_answer(failure, error);
    }
    blob_drop(making.sides[0].window);
    blob_drop(making.sides[1].window);
    return reply;
}
