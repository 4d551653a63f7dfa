#include "cli/common/final_report.h"

#include <stdio.h>
#include <unistd.h>

#define ROWS_BY_DEFAULT 25

bool final_report_check_output(const char *output, struct failure *failure)
{
    char folder[PATH_BYTES];
    const char *slash = output ? strrchr(output, '/') : NULL;
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash - output + 1) : 0,
             slash ? output : "");
    return !output || access(output, W_OK) == 0 || access(folder, W_OK) == 0 ||
           fail(failure, "cannot_write",
                "cannot write %.500s: %s. Give -o a file in a folder that you can write to.",
                output, strerror(errno));
}

static int put_report(const struct invocation *invocation, struct profile *profile,
                      const struct screen *screen, bool was_sampled)
{
    struct request request;
    struct failure unused;
    bool has_samples = profile->samples.nodes.count || was_sampled;
    bool has_scopes = profile->merged.list.count > 1;
    int error = 0;
    for (int turn = 0; turn < 2 && !error; turn++) {
        if (turn ? !has_samples || (has_scopes && invocation->wants_json)
                 : has_samples && !has_scopes)
            continue;
        query_start(&request, turn ? "hits" : "report", TRANSPORT_COMMAND_LINE, &unused);
        request.limit = invocation->request.limit;
        if (invocation->wants_json)
            return query_put_json(profile, &request, screen->sink);
        request.limit = request.limit == UINT64_MAX ? ROWS_BY_DEFAULT : request.limit;
        sink_puts(screen->sink, "\n");
        error = request.query->put_text(profile, &request, screen);
    }
    if (!has_samples && !has_scopes)
        screen_say(screen, TONE_PLAIN,
                   "For a program without scopes, use `ringprof run --sample 99`.");
    return error;
}

bool final_report_put(const struct invocation *invocation, const struct screen *screen,
                      const struct blob *snapshot, bool was_sampled, struct failure *failure)
{
    struct profile profile;
    const char *output = invocation->request.output;
    int writing = output ? blob_write_file(snapshot, output) : 0;
    int error = profile_start(&profile);
    error = error ? error : profile_add(&profile, snapshot);
    error = error ? error : profile_finish(&profile);
    error = error ? error : put_report(invocation, &profile, screen, was_sampled);
    profile_free(&profile);
    if (writing)
        return fail(failure, "cannot_write", "cannot write %.500s: %s.", output,
                    strerror(-writing));
    return !error || fail_to_answer(failure, error);
}
