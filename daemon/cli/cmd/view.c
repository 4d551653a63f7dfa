/* The commands that print a view. */
#include "cli/common/commands.h"
#include "cli/common/load_targets.h"
#include "request/baseline.h"

#define STATUS_OVER_THE_LIMIT 3

static int put_view(const struct invocation *invocation, const struct screen *screen,
                    struct profile *profile, struct failure *failure)
{
    const struct request *request = &invocation->request;
    int error = invocation->wants_json ? query_put_json(profile, request, screen->sink)
                                       : request->query->put_text(profile, request, screen);
    int has_failed = !error && profile->baseline ? diff_has_failed(profile, request) : error;
    failure->status = has_failed > 0 ? STATUS_OVER_THE_LIMIT : 0;
    return has_failed > 0 ? 0 : has_failed;
}

bool command_view(const struct invocation *invocation, const struct screen *screen,
                  struct failure *failure)
{
    struct loaded_targets sources = {0}, baseline = {0};
    const struct request *request = &invocation->request;
    bool is_diff = request->query->has_baseline;
    struct request side = is_diff ? baseline_later_side(request) : *request;
    bool is_done = targets_load(&sources, &side, failure);
    if (is_done && is_diff) {
        side = baseline_earlier_side(request, sources.profile.processes.count
                                                  ? sources.profile.processes.at[0].window_unix_ns
                                                  : 0);
        is_done = targets_load(&baseline, &side, failure);
    }
    sources.profile.baseline = is_diff ? &baseline.profile : NULL;
    int error = is_done ? put_view(invocation, screen, &sources.profile, failure) : 0;
    targets_free(&sources);
    targets_free(&baseline);
    return is_done && (!error || screen->sink->error || fail_to_answer(failure, error));
}
