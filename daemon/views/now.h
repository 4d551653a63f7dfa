/* What the two forms of `now` share. Callers: now.c and now_stacks.c. */
#pragma once

#include "views/views.h"

/* Whether its name or one of its open scopes matches. */
bool now_thread_matches(const struct profile *profile, const struct request *request,
                        const struct thread *thread);

/* The field `open`. `thread` may be NULL. */
void now_put_open_json(struct json *json, const struct profile *profile,
                       const struct thread *thread);

/* For `--stacks`: every field but `spans` and `crash`; and all the text below the heading. */
json_view now_stacks_put_json;
text_view now_stacks_put_text;
