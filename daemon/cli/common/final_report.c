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
