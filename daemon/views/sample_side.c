#include "views/sample_side.h"

#include <inttypes.h>
#include <stdio.h>

/* As FILE:LINE, which tells functions apart. NONE if memory is out. */
static uint32_t line_name(struct profile *profile, const struct sample_node *node,
                          uint32_t *function)
{
    const struct inlined_line *line = source_lines_at(&profile->lines, node->line);
    char text[NAME_MAX_BYTES + 16];
    *function = line ? line->function : node->type >= SAMPLE_NODE_FRAME ? node->name : NAME_OTHER;
    if (!line)
        return NAME_NONE;
    snprintf(text, sizeof text, "%s:%" PRIu32, profile->names.list.at[line->file].text,
             line->number);
    return name_table_intern(&profile->names, &(struct name_entry){text, strlen(text)}, true);
}

uint32_t sample_side(struct profile *profile, const struct sample_node *node,
                     enum dimension dimension, uint32_t *detail)
{
    if (node->is_remainder) {
        *detail = dimension == DIMENSION_FUNCTION || dimension == DIMENSION_LINE ? node->name : 0;
        return node->name;
    }
    if (dimension == DIMENSION_LINE)
        return line_name(profile, node, detail);
    if (dimension == DIMENSION_HOLDER) {
        const struct sample_node *holder = &profile->samples.nodes.at[node->holder];
        *detail = node->holder ? (uint32_t)(holder->key.address - 1) & INT32_MAX : 0;
        return node->holder ? holder->name : NAME_NONE;
    }
    const struct sample_node *thread = &profile->samples.nodes.at[node->thread];
    bool has_function = node->type >= SAMPLE_NODE_FRAME;
    uint32_t module = has_function ? node->detail : NAME_OTHER;
    const uint32_t names[DIMENSIONS] = {[DIMENSION_FUNCTION] =
                                            has_function ? node->name : NAME_OTHER,
                                        [DIMENSION_MODULE] = module,
                                        [DIMENSION_THREAD] = thread->name,
                                        [DIMENSION_SCOPE] = node->scope};
    *detail = dimension == DIMENSION_THREAD     ? thread->detail
              : dimension == DIMENSION_FUNCTION ? module
                                                : 0;
    return names[dimension];
}
