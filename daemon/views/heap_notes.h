/* What a view of `alloc` or `heap` says about its numbers. Callers: views and exports. */
#pragma once

#include "profile/profile.h"
#include "request/request.h"
#include "text/gaps.h"
#include "util/json_writer.h"

/* Says nothing for a kind that is not of the heap. */
void heap_notes_warn(struct gaps_listener listener, const struct profile *profile, uint32_t kind);

/* Why there are no samples, or how to get some. */
const char *heap_notes_why_none(const struct profile *profile);

/* For the page: the notes that go under the table of that kind. */
void heap_notes_put_kind_json(struct json *json, const struct profile *profile, uint32_t kind);

/* `all` is the sum of the samples that are shown. */
void heap_notes_put_text(const struct screen *screen, const struct profile *profile,
                         const struct request *request, const struct sample_node *all);
void heap_notes_put_sum_json(struct json *json, const struct profile *profile,
                             const struct request *request, const struct sample_node *all);
void heap_notes_put_json(struct json *json, const struct profile *profile);
