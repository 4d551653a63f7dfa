/* `ringprof enable`, `disable` and `set`. */
#include "cli/common/commands.h"
#include "cli/common/daemon_client.h"
#include "core/format/parse_value.h"
#include "text/units.h"

static void put_change(const struct request *request, const struct screen *screen,
                       const cJSON *process)
{
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(process, "name"));
    double pid = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(process, "pid"));
    double matched = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(process, "matched"));
    uint32_t ppm = 0, hz = 0, bytes = 0;
    name = name ? name : "";
    if (request->control.budget && parse_budget(request->control.budget, &ppm))
        screen_say(screen, TONE_PLAIN, "%s, pid %.0f: the budget is %s", name, pid,
                   units_budget(ppm).text);
    if (request->control.sample && parse_rate(request->control.sample, &hz))
        screen_say(screen, TONE_PLAIN,
                   hz ? "%s, pid %.0f: sampling at %u Hz" : "%s, pid %.0f: sampling is off", name,
                   pid, hz);
    if (request->control.heap && parse_heap(request->control.heap, &bytes))
        screen_say(screen, TONE_PLAIN, "%s, pid %.0f: %s%s", name, pid,
                   bytes ? "sampling the heap about every " : "sampling of the heap is off",
                   bytes ? units_bytes(bytes).text : "");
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
    cJSON *reply = daemon_client_ask(request, failure);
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
