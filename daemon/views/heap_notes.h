/* What a view of `alloc` or `heap` says about its numbers. Callers: hits. */
#pragma once

#include "profile/profile.h"
#include "request/request.h"
#include "text/grid.h"
#include "util/json_writer.h"

/* `all` is the sum of the samples that are shown. */
void heap_notes_put_text(const struct screen *screen, const struct profile *profile,
                         const struct request *request, const struct sample_node *all);
void heap_notes_put_sum_json(struct json *json, const struct profile *profile,
                             const struct request *request, const struct sample_node *all);
void heap_notes_put_json(struct json *json, const struct profile *profile);
