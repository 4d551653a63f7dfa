/* Folded stacks: a line of text for each, as flame graph tools read them. */
#include "core/util/utf8.h"
#include "export/formats.h"
#include "profile/flame_tree.h"

#define FRAME_BYTES (4 * NAME_MAX_BYTES + UTF8_ESCAPE_BYTES)

/* The format has no escapes, and its readers take a name's last digits for a count. */
static size_t spell_frame(const struct name_entry *scope, char frame[FRAME_BYTES])
{
    size_t length = utf8_escape(scope->text, scope->length, frame), end = length;
    if (!length)
        return (size_t)(stpcpy(frame, "(unnamed)") - frame);
    for (char *at = frame; (at = strchr(at, ';'));)
        *at = ':';
    while (end && strchr("0123456789.", frame[end - 1]))
        end--;
    if (end && frame[end - 1] == ' ')
        frame[end - 1] = '_';
    if (frame[0] == ' ' || frame[0] == '#')
        frame[0] = '_';
    return length;
}

int folded_put(struct profile *profile, const struct request *request, struct sink *sink)
{
    struct paths stacks;
    size_t ends[MAX_DEPTH + 1] = {0};
    char *line = malloc((size_t)MAX_DEPTH * FRAME_BYTES);
    int error = export_stacks(&stacks, profile, request, false);
    error = error || line ? error : -ENOMEM;
    for (uint32_t index = 0; !error && (index = flame_tree_next(&stacks, index)) != NONE;) {
        const struct path *path = &stacks.list.at[index];
        size_t start = ends[path->depth - 1];
        if (start)
            line[start++] = ';';
        ends[path->depth] = start + spell_frame(&profile->names.list.at[path->scope], line + start);
        if (!path->stats.self_ns)
            continue;
        sink_put(sink, line, ends[path->depth]);
        sink_put(sink, " ", 1);
        sink_put_number(sink, path->stats.self_ns);
        sink_put(sink, "\n", 1);
        error = sink->error;
    }
    paths_free(&stacks);
    free(line);
    return error;
}
