/* Says why frames lack names or lines, and what would help. Callers: `hits` and the page. */
#pragma once

#include "profile/profile.h"
#include "text/grid.h"
#include "util/json_writer.h"

#define NAME_NOTES 12

/* The weight of the samples that each note is about. All zero is empty. */
struct name_notes {
    uint64_t all, weights[NAME_NOTES];
};

/* Counts the samples that ended at that node. */
void name_notes_add(struct name_notes *notes, const struct profile *profile,
                    const struct sample_node *node, bool is_by_line);

bool name_notes_exist(const struct name_notes *notes);

void name_notes_put_text(const struct name_notes *notes, const struct profile *profile,
                         const struct screen *screen);

/* For all samples of that kind, as an array of texts. */
void name_notes_put_json(struct json *json, const char *key, const struct profile *profile,
                         uint32_t sample_kind, bool is_by_line);
