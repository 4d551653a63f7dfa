#include "cli/common/final_report.h"

#include "core/util/atomic_file.h"
#include "export/formats.h"
#include "export/page_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROWS_BY_DEFAULT 25

static bool is_stdout(const char *output)
{
    return output && strcmp(output, "-") == 0;
}

/* Gives 0 or an errno. A file is replaced and not written to, so it is its folder that counts. */
static int try_output(const char *output)
{
    char resolved[PATH_BYTES], draft[PATH_BYTES + 32];
    struct stat status;
    bool exists = stat(output, &status) == 0;
    if (!exists && (errno != ENOENT || !output[0]))
        return errno;
    if (exists && !S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : access(output, W_OK) == 0 ? 0 : errno;
    const char *path = exists && realpath(output, resolved) ? resolved : output;
    const char *slash = strrchr(path, '/');
    snprintf(draft, sizeof draft, "%.*s.ringprof-XXXXXX", slash ? (int)(slash - path + 1) : 0,
             path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return errno;
    unlink(draft);
    close(fd);
    return 0;
}

bool final_report_check_output(const char *output, struct failure *failure)
{
    if (is_stdout(output))
        return !isatty(STDOUT_FILENO) ||
               fail(failure, "bad_request",
                    "a snapshot is not for a terminal. Redirect it, or give -o a file.");
    if (export_has_ending(output) && !export_find(output, true, failure))
        return false;
    int error = output ? try_output(output) : 0;
    return !error ||
           fail(failure, "cannot_write",
                "cannot write %.500s: %s. Give -o a file in a folder that you can write to.",
                output, strerror(error));
}

static int load(struct profile *profile, const struct blob *snapshot)
{
    int error = profile_start(profile);
    error = error ? error : profile_add(profile, snapshot);
    return error ? error : profile_finish(profile);
}

struct exporting {
    const char *path;
    struct blob *snapshot;
};

static int put_export(struct sink *sink, void *context)
{
    struct exporting *exporting = context;
    struct failure failure = {0};
    struct request request;
    struct profile profile;
    query_start(&request, "export", TRANSPORT_COMMAND_LINE, &failure);
    request.export.format = export_find(exporting->path, true, &failure);
    int error = load(&profile, exporting->snapshot);
    if (!error && !samples_sum(&profile.samples, SAMPLE_KIND_CPU).samples &&
        samples_sum(&profile.samples, SAMPLE_KIND_ALLOC).samples)
        request.sample_kind = SAMPLE_KIND_HEAP;
    profile.sources = &(struct page_sources){&exporting->snapshot, 1};
    error = error ? error : request.export.format->put(&profile, &request, sink);
    profile_free(&profile);
    return error;
}

bool final_report_keep(const char *output, const struct screen *screen, struct blob *snapshot,
                       struct failure *failure)
{
    if (is_stdout(output))
        sink_put(screen->sink, snapshot->bytes, snapshot->length);
    int error = is_stdout(output) ? sink_flush(screen->sink)
                : export_has_ending(output)
                    ? atomic_file_write(output, put_export, &(struct exporting){output, snapshot})
                : output ? blob_write_file(snapshot, output)
                         : 0;
    return !error || fail(failure, "cannot_write", "cannot write %.500s: %s.",
                          is_stdout(output) ? "the snapshot" : output, strerror(-error));
}

static int put_report(const struct invocation *invocation, struct profile *profile,
                      const struct screen *screen, bool was_sampled)
{
    bool has_heap = false;
    for (uint32_t i = 0; i < profile->processes.count; i++)
        has_heap |= profile->processes.at[i].heap_setting != 0;
    bool has_samples = samples_sum(&profile->samples, SAMPLE_KIND_CPU).samples || was_sampled;
    bool has_scopes = profile->merged.list.count > 1;
    const struct {
        bool is_shown;
        const char *query;
        uint32_t kind;
    } parts[] = {{has_scopes || !(has_samples || has_heap), "report"},
                 {has_samples, "hits", SAMPLE_KIND_CPU},
                 {has_heap, "hits", SAMPLE_KIND_HEAP},
                 {has_heap, "hits", SAMPLE_KIND_ALLOC}};
    int error = 0;
    for (size_t i = 0; i < COUNT_OF(parts) && !error; i++) {
        struct request request;
        if (!parts[i].is_shown)
            continue;
        query_start(&request, parts[i].query, TRANSPORT_COMMAND_LINE, &(struct failure){0});
        request.sample_kind = parts[i].kind;
        request.limit = invocation->request.limit;
        if (invocation->wants_json)
            return query_put_json(profile, &request, screen->sink);
        request.limit = request.limit == UINT64_MAX ? ROWS_BY_DEFAULT : request.limit;
        sink_puts(screen->sink, "\n");
        error = request.query->put_text(profile, &request, screen);
    }
    if (!has_samples && !has_scopes && !has_heap)
        screen_say(screen, TONE_PLAIN,
                   "For a program without scopes, use `ringprof run --sample 99`. If it starts one "
                   "that was built with -finstrument-functions, use --preload.");
    return error;
}

bool final_report_put(const struct invocation *invocation, const struct screen *screen,
                      struct blob *snapshot, bool was_sampled, struct failure *failure)
{
    struct profile profile;
    const char *output = invocation->request.output;
    bool is_kept = final_report_keep(output, screen, snapshot, failure);
    if (is_stdout(output))
        return is_kept;
    int error = load(&profile, snapshot);
    error = error ? error : put_report(invocation, &profile, screen, was_sampled);
    profile_free(&profile);
    return is_kept && (!error || screen->sink->error || fail_to_answer(failure, error));
}
