/* speedscope's JSON. */
#include "export/formats.h"
#include "profile/flame_tree.h"
#include "text/heading.h"

#include <stdio.h>

static void put_stacks_json(struct json *json, const struct paths *stacks)
{
    uint32_t frames[MAX_DEPTH + 1] = {0};
    json_open(json, "samples", '[');
    for (uint32_t index = 0;
         !json->sink->error && (index = flame_tree_next(stacks, index)) != NONE;) {
        const struct path *path = &stacks->list.at[index];
        frames[path->depth] = path->scope;
        if (!path->stats.self_ns)
            continue;
        json_open(json, NULL, '[');
        for (uint32_t depth = 1; depth <= path->depth; depth++)
            json_number(json, NULL, frames[depth]);
        json_close(json, ']');
    }
    json_close(json, ']');
    json_open(json, "weights", '[');
    for (uint32_t index = 0; (index = flame_tree_next(stacks, index)) != NONE;) {
        if (stacks->list.at[index].stats.self_ns)
            json_number(json, NULL, stacks->list.at[index].stats.self_ns);
    }
    json_close(json, ']');
}

int speedscope_put(struct profile *profile, const struct request *request, struct sink *sink)
{
    struct paths stacks;
    char title[2 * LABEL_BYTES + EXPORT_REMARK_BYTES], remark[EXPORT_REMARK_BYTES] = "";
    int error = export_stacks(&stacks, profile, request, false);
    if (error) {
        paths_free(&stacks);
        return error;
    }
    heading_title(profile, title);
    if (!export_has_samples(profile, request))
        export_remark(profile, remark);
    if (remark[0])
        snprintf(title + strlen(title), sizeof title - strlen(title), " (%s)", remark);
    struct json json = json_start(sink);
    json_string(&json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_string(&json, "exporter", "ringprof " RINGPROF_RELEASE);
    json_string(&json, "name", title);
    json_open(&json, "shared", '{');
    json_open(&json, "frames", '[');
    for (uint32_t i = 0; i < profile->names.list.count; i++) {
        json_open(&json, NULL, '{');
        json_text(&json, "name", profile->names.list.at[i].text, profile->names.list.at[i].length);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
    json_open(&json, "profiles", '[');
    json_open(&json, NULL, '{');
    json_string(&json, "type", "sampled");
    json_string(&json, "name", title);
    json_string(&json, "unit",
                !export_has_samples(profile, request) ? "nanoseconds"
                : sample_kinds[request->sample_kind].is_shown_as_count
                    ? "none"
                    : sample_kind_unit(request->sample_kind, true));
    json_number(&json, "startValue", 0);
    json_number(&json, "endValue", stacks.list.at[0].stats.total_ns);
    put_stacks_json(&json, &stacks);
    json_close(&json, '}');
    json_close(&json, ']');
    paths_free(&stacks);
    return json_finish(&json);
}
