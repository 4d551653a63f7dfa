/* Serves the page's built-in files, and the data that it shows. Callers: HTTP and `export`. */
#pragma once

#include "views/views.h"

#define PAGE_POLICY_BYTES 256

/* The request's `parts`, or all of them. One reply serves a whole view, so that keeping the page
 * open costs each host one snapshot at a time. */
json_view page_put_json;

/* Whether those parts have single calls. */
bool page_wants_calls(const struct request *request);

/* The page that asks a daemon, and its content security policy. */
int page_put_live(struct sink *sink, char policy[PAGE_POLICY_BYTES]);
