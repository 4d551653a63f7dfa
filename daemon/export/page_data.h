/* The data that the page shows, in parts. Callers: the table of queries, and the one-file page. */
#pragma once

#include "views/views.h"

/* The request's `parts`, or all of them. One reply serves a whole view, so that keeping the page
 * open costs each host one snapshot at a time. */
json_view page_put_json;

/* What those parts need. */
enum detail page_detail(const struct request *request);

/* Among the parts: a flame graph, a table and histograms for all that has any. */
#define PAGE_ALL_PROFILES "profiles"
