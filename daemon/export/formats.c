#include "export/formats.h"

#include "core/format/parse_value.h"
#include "profile/flame_tree.h"
#include "text/units.h"

#include <stdio.h>

#ifndef HAVE_PPROF
#define pprof_put NULL
#endif

/* An ending that is part of another comes after it. */
static const struct format formats[] = {
    {"pprof", "|.pb.gz|.pprof|.pprof.gz|.prof|.pb|", "application/octet-stream", DETAIL_TOTALS,
     true, pprof_put, "libprotobuf-c-dev, protobuf-c-compiler and zlib1g-dev"},
    {"folded", "|.folded|.collapsed|.folded.txt|.collapsed.txt|", "text/plain; charset=utf-8",
     DETAIL_TOTALS, false, folded_put},
    {"speedscope", "|.speedscope.json|.speedscope|", "application/json", DETAIL_TOTALS, false,
     speedscope_put},
    {"trace", "|.trace.json|.trace|.json|", "application/json", DETAIL_ALL, false, trace_put},
    {"prometheus", "|.prom|.prometheus|.metrics|", "text/plain; version=0.0.4; charset=utf-8",
     DETAIL_TOTALS, false, prometheus_put},
    {"html", "|.html|.htm|", "text/html; charset=utf-8", DETAIL_STACKS, false, page_put_html},
};

static bool has_ending(const char *path, const char *endings)
{
    for (const char *at = endings + 1; *at; at += strcspn(at, "|") + 1) {
        size_t length = strcspn(at, "|");
        if (strlen(path) >= length && strncasecmp(path + strlen(path) - length, at, length) == 0)
            return true;
    }
    return false;
}

bool export_has_ending(const char *path)
{
    for (size_t i = 0; path && i < COUNT_OF(formats); i++) {
        if (has_ending(path, formats[i].endings))
            return true;
    }
    return false;
}

const struct format *export_find(const char *text, bool is_path, struct failure *failure)
{
    char word[WORD_BYTES] = "";
    parse_word(text, word);
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (is_path ? !has_ending(text, format->endings) : strcmp(word, format->name) != 0)
            continue;
        if (format->put)
            return format;
        fail(failure, "not_built", "this ringprof was built without %s, so it cannot write %s.",
             format->needs, format->name);
        return NULL;
    }
    fail(failure, "bad_request",
         "%s \"%.200s\". Give a format: pprof (.pb.gz), folded (.folded), speedscope "
         "(.speedscope.json), trace (.trace.json), prometheus (.prom) or html (.html).",
         is_path ? "cannot tell the format from the name" : "unknown format", text);
    return NULL;
}

bool export_has_samples(const struct profile *profile, const struct request *request)
{
    return request->samples || (!request->export.scopes && profile->merged.list.count == 1 &&
                                profile->samples.nodes.count);
}

int export_stacks(struct paths *stacks, struct profile *profile, const struct request *request,
                  bool has_counts)
{
    struct flame_tree_choice choice = {export_has_samples(profile, request),
                                       request->threads,
                                       request->export.idle,
                                       request->sample_kind,
                                       has_counts,
                                       has_counts};
    int error = flame_tree_make(stacks, profile, choice);
    return error ? error
                 : flame_tree_fold(stacks, choice, &profile->names, request->limit,
                                   request->export.limit_bytes ? request->export.limit_bytes
                                                               : UINT64_MAX);
}

void export_remark(const struct profile *profile, char remark[EXPORT_REMARK_BYTES])
{
    remark[0] = '\0';
    if (profile_is_timed_only(profile))
        snprintf(remark, EXPORT_REMARK_BYTES, "timed calls only");
    else if (profile_has_estimates(profile))
        snprintf(remark, EXPORT_REMARK_BYTES, "times are estimates; their sum is within %s",
                 units_time(uncertainty_ns(profile_total_error(profile))).text);
}
