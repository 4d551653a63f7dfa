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

/* One call of `slow`, whose object the caller closes. `sums` are by scope. */
void slow_open_call_json(struct json *json, const struct profile *profile, const struct stats *sums,
                         const struct slow_entry *call);

/* The field `events` of `recent`: the thread's last calls. */
void recent_put_events_json(struct json *json, struct profile *profile, const struct thread *thread,
                            const struct request *request);

/* `hits` without its heading. */
text_view hits_put_table_text;

/* Whether a scope has passed the diff's limit; or a negative errno. */
int diff_has_failed(struct profile *profile, const struct request *request);
