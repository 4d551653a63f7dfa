/* The views, one file each, as text and as JSON. Callers: the table of queries, `top` and the
 * page. */
#pragma once

#include "request/request.h"

typedef int json_view(struct profile *profile, const struct request *request, struct json *json);
typedef int text_view(struct profile *profile, const struct request *request,
                      const struct screen *screen);

json_view ps_put_json, report_put_json, tree_put_json, now_put_json, recent_put_json, hits_put_json,
    slow_put_json, diff_put_json;
text_view ps_put_text, report_put_text, tree_put_text, now_put_text, recent_put_text, hits_put_text,
    slow_put_text, diff_put_text;

/* Whether a scope has passed the diff's limit; or a negative errno. */
int diff_has_failed(const struct profile *profile, const struct request *request);
