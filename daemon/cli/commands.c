#include "cli/commands.h"

#include "cli/remote.h"
#include "cli/sources.h"
#include "core/value.h"
#include "views/baseline.h"
#include "views/queries.h"
#include "views/units.h"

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
    struct sources sources = {0}, baseline = {0};
    const struct request *request = &invocation->request;
    bool is_diff = request->query->has_baseline;
    struct request side = is_diff ? baseline_later_side(request) : *request;
    bool is_done = sources_load(&sources, &side, failure);
    if (is_done && is_diff) {
        side = baseline_earlier_side(request, sources.profile.processes.count
                                                  ? sources.profile.processes.at[0].window_unix_ns
                                                  : 0);
        is_done = sources_load(&baseline, &side, failure);
    }
    sources.profile.baseline = is_diff ? &baseline.profile : NULL;
    int error = is_done ? put_view(invocation, screen, &sources.profile, failure) : 0;
    sources_free(&sources);
    sources_free(&baseline);
    return is_done && (!error || screen->sink->error || fail_to_answer(failure, error));
}

static void put_change(const struct request *request, const struct screen *screen,
                       const cJSON *process)
{
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(process, "name"));
    double pid = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(process, "pid"));
    double matched = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(process, "matched"));
    uint32_t ppm = 0, hz = 0;
    name = name ? name : "";
    if (request->control.budget && value_budget(request->control.budget, &ppm))
        screen_say(screen, TONE_PLAIN, "%s, pid %.0f: the budget is %s", name, pid,
                   units_budget(ppm).text);
    if (request->control.sample && value_rate(request->control.sample, &hz))
        screen_say(screen, TONE_PLAIN,
                   hz ? "%s, pid %.0f: sampling at %u Hz" : "%s, pid %.0f: sampling is off", name,
                   pid, hz);
    if (request->control.pattern)
        screen_say(screen, TONE_PLAIN, "%s, pid %.0f: %.0f name%s %sd", name, pid, matched,
                   matched == 1 ? "" : "s", request->query->name);
}

bool command_control(const struct invocation *invocation, const struct screen *screen,
                     struct failure *failure)
{
    const struct request *request = &invocation->request;
    if (request_target_kind(request->targets[0]) == TARGET_FILE)
        return fail(failure, "bad_request",
                    "`%s` changes a running process, and %.500s is a file. Give a pid or a name.",
                    request->query->name, request->targets[0]);
    cJSON *reply = remote_control(request, failure);
    if (!reply)
        return false;
    char *line = invocation->wants_json ? cJSON_PrintUnformatted(reply) : NULL;
    const cJSON *processes = cJSON_GetObjectItemCaseSensitive(reply, "processes");
    if (line) {
        sink_puts(screen->sink, line);
        sink_puts(screen->sink, "\n");
    }
    for (const cJSON *at = processes && !line ? processes->child : NULL; at; at = at->next)
        put_change(request, screen, at);
    cJSON_free(line);
    cJSON_Delete(reply);
    return true;
}
