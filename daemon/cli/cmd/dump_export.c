/* The commands that write a file: `dump` and `export`. */
#include "cli/common/commands.h"
#include "cli/common/daemon_client.h"
#include "cli/common/load_targets.h"
#include "cli/common/name_lookup.h"
#include "core/format/snapshot.h"
#include "core/util/atomic_file.h"
#include "export/formats.h"
#include "export/page_file.h"
#include "profile/merge.h"
#include "text/heading.h"
#include "views/health.h"
#include "views/heap_notes.h"
#include "views/warnings.h"

#include <sys/stat.h>
#include <unistd.h>

struct writing {
    const struct invocation *invocation;
    struct loaded_targets sources;
    bool is_binary;
    sink_filler fill;
};

static int put_snapshot(struct sink *sink, void *context)
{
    const struct loaded_targets *sources = &((const struct writing *)context)->sources;
    struct blob *snapshot;
    int error = merge_side_by_side(sources->snapshots, sources->count, &snapshot);
    if (!error)
        sink_put(sink, snapshot->bytes, snapshot->length);
    blob_drop(snapshot);
    return error;
}

static int put_text(struct sink *sink, void *text)
{
    sink_puts(sink, text);
    return 0;
}

static struct blob *ask_trend(void *unused, const struct request *wanted)
{
    (void)unused;
    struct request trend;
    struct failure failure = {0};
    struct blob *reply = NULL;
    query_start(&trend, "trend", TRANSPORT_SOCKET, &failure);
    const struct query *query = trend.query;
    trend = *wanted;
    trend.query = query;
    cJSON *answer = daemon_client_ask(&trend, &failure);
    char *text = answer ? cJSON_PrintUnformatted(answer) : NULL;
    if (text && !strchr(text, '<'))
        blob_fill(&reply, SNAPSHOT_LIMIT_BYTES, put_text, text);
    cJSON_free(text);
    cJSON_Delete(answer);
    return reply;
}

/* One target that only the history knows fails the first question for all. */
static struct blob *ask_latest(const struct request *request)
{
    struct request latest = *request;
    struct failure failure = {0};
    latest.window = (struct interval){0};
    latest.ended = true;
    struct blob *snapshot = daemon_client_snapshot(&latest, &failure);
    latest.target_count = 0;
    if (!snapshot && request->target_count > 1)
        snapshot = daemon_client_snapshot(&latest, &failure);
    return snapshot ? name_lookup_apply(snapshot, true, NULL) : NULL;
}

static int put_export(struct sink *sink, void *context)
{
    struct writing *writing = context;
    const struct request *request = &writing->invocation->request;
    struct loaded_targets *loaded = &writing->sources;
    bool is_page = request->export.format->put == page_put_html, has_file = false;
    for (uint32_t i = 0; i < request->target_count; i++)
        has_file |= request_target_kind(request->targets[i]) == TARGET_FILE;
    struct blob *latest = is_page && request_has_window(request) ? ask_latest(request) : NULL;
    const struct page_sources sources = {loaded->snapshots, loaded->count, &latest, latest != NULL,
                                         has_file ? NULL : ask_trend};
    loaded->profile.sources = &sources;
    int error = request->export.format->put(&loaded->profile, request, sink);
    loaded->profile.sources = NULL;
    blob_drop(latest);
    return error;
}

static void put_outcome(const struct writing *writing, const struct screen *screen,
                        const char *path)
{
    struct stat status = {0};
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return;
    if (!writing->invocation->wants_json) {
        screen_say(screen, TONE_PLAIN, "%s", path);
        return;
    }
    struct json json = json_start(screen->sink);
    json_string(&json, "path", path);
    json_number(&json, "bytes", (uint64_t)status.st_size);
    json_number(&json, "processes", writing->sources.profile.processes.count);
    heading_put_gaps_json(&json, &writing->sources.profile);
    warnings_put_json(&json, &writing->sources.profile, writing->invocation->request.sample_kind);
    json_finish(&json);
}

/* With no path, to standard output. */
static bool write_out(struct writing *writing, const struct screen *screen, const char *path,
                      struct failure *failure)
{
    int error = path ? atomic_file_write(path, writing->fill, writing)
                     : writing->fill(screen->sink, writing);
    if (error && path && error != -ENOMEM)
        return fail(failure, "cannot_write",
                    "cannot write %.500s: %s. Give -o a file in a folder that you can write to.",
                    path, strerror(-error));
    if (!error && path)
        put_outcome(writing, screen, path);
    return !error || screen->sink->error || fail_to_answer(failure, error);
}

static bool prepare(struct writing *writing, bool is_to_stdout, struct failure *failure)
{
    if (is_to_stdout && writing->is_binary && isatty(STDOUT_FILENO))
        return fail(failure, "bad_request",
                    "that is a binary file, and this is a terminal. Use -o FILE, or a pipe.");
    return targets_load(&writing->sources, &writing->invocation->request, failure) &&
           (writing->sources.profile.processes.count ||
            fail(failure, "no_such_target",
                 "no process is attached, so there is nothing to %s. `ringprof doctor PID` says "
                 "why one is missing.",
                 writing->invocation->request.query->name));
}

bool command_dump(const struct invocation *invocation, const struct screen *screen,
                  struct failure *failure)
{
    struct writing writing = {invocation, .is_binary = true, put_snapshot};
    const char *output = invocation->request.output;
    char path[PATH_BYTES];
    struct stat status;
    if (export_has_ending(output)) {
        struct invocation exporting = *invocation;
        const struct format *format = export_find(output, true, failure);
        exporting.request.export.format = format;
        exporting.request.detail = format ? format->detail : DETAIL_ALL;
        return format && command_export(&exporting, screen, failure);
    }
    bool is_to_stdout = output && strcmp(output, "-") == 0;
    bool is_done = prepare(&writing, is_to_stdout, failure);
    /* A folder gets a file of the default name. */
    if (is_done && !is_to_stdout &&
        (!output || (stat(output, &status) == 0 && S_ISDIR(status.st_mode))) &&
        snapshot_default_path(output ? output : ".", writing.sources.profile.processes.at, path) ==
            0)
        output = path;
    is_done = is_done && write_out(&writing, screen, is_to_stdout ? NULL : output, failure);
    targets_free(&writing.sources);
    return is_done;
}

bool command_export(const struct invocation *invocation, const struct screen *screen,
                    struct failure *failure)
{
    const struct request *request = &invocation->request;
    struct writing writing = {invocation, .is_binary = request->export.format->is_binary,
                              put_export};
    bool is_to_stdout = !request->output || strcmp(request->output, "-") == 0;
    bool is_done = prepare(&writing, is_to_stdout, failure);
    const struct profile *profile = &writing.sources.profile;
    uint32_t kind = request->sample_kind;
    if (is_done && request->samples && !samples_sum(&profile->samples, kind).samples)
        is_done = fail(failure, "no_samples", "there are no samples of the kind %s. %s",
                       sample_kinds[kind].name,
                       sample_kinds[kind].unit == SAMPLE_UNIT_BYTES
                           ? heap_notes_why_none(profile)
                           : health_why_no_samples(profile, kind));
    is_done =
        is_done && write_out(&writing, screen, is_to_stdout ? NULL : request->output, failure);
    targets_free(&writing.sources);
    return is_done;
}
