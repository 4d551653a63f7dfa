/* The table of export formats, one file each. Callers: `export` and HTTP. */
#pragma once

#include "request/request.h"

typedef int exporter(struct profile *profile, const struct request *request, struct sink *sink);

struct format {
    const char *name;
    const char *endings; /* of files' names, between bars; the first is the usual one */
    const char *media_type;
    enum detail detail;
    bool is_binary;
    exporter *put;     /* NULL in a build without its packages */
    const char *needs; /* those */
};

/* Whether a file's name, which may be NULL, ends as one of a format does. */
bool export_has_ending(const char *path);

/* Takes a format's name; or with `is_path` a file's, by its ending. */
const struct format *export_find(const char *text, bool is_path, struct failure *failure);

/* For the exporters: whether the request is for samples, which it is if there is nothing else; and
 * the stacks that it asks for. Call paths_free whatever that gives. */
bool export_has_samples(const struct profile *profile, const struct request *request);
int export_stacks(struct paths *stacks, struct profile *profile, const struct request *request,
                  bool has_counts);

exporter pprof_put, folded_put, speedscope_put, trace_put, prometheus_put, page_put_html;

/* For formats that have room for it: whether the times are estimates, or lack untimed calls. */
#define EXPORT_REMARK_BYTES 96
void export_remark(const struct profile *profile, char remark[EXPORT_REMARK_BYTES]);
