/* What every entry of the table of queries goes through. */
#include "core/format/parse_value.h"
#include "query/table.h"
#include "text/heading.h"
#include "views/warnings.h"

struct request query_request(const struct query *query)
{
    struct request request = {.query = query, .detail = query->detail, .limit = UINT64_MAX};
    if (query->set_defaults)
        query->set_defaults(&request);
    return request;
}

bool query_start(struct request *request, const char *name, enum transport transport,
                 struct failure *failure)
{
    char word[WORD_BYTES] = "", known[FAILURE_LIST_BYTES] = "";
    parse_word(name, word);
    for (const struct query *query = queries; query->name; query++) {
        if (!(query->transports & transport))
            continue;
        failure_list(known, "", query->name);
        if (strcmp(query->name, word) == 0) {
            *request = query_request(query);
            return true;
        }
    }
    return fail(failure, "unknown_query", "unknown %s \"%.100s\". Use one of: %s.",
                transport == TRANSPORT_COMMAND_LINE ? "command" : "query", name, known);
}

const struct query_option *query_find_option(const struct query *query, const char *name,
                                             enum transport transport, struct failure *failure)
{
    const char *dashes = transport == TRANSPORT_SOCKET ? "" : "--";
    char word[WORD_BYTES] = "", known[FAILURE_LIST_BYTES] = "";
    parse_word(name, word);
    for (char *dash; (dash = strchr(word, '-'));)
        *dash = '_';
    failure_list(known, dashes, transport == TRANSPORT_SOCKET ? "target" : "json");
    for (const struct query_option *const *at = query->options, *option; (option = *at); at++) {
        if (!(option->transports & transport))
            continue;
        if (strcmp(option->name, word) == 0 || (word[0] && word[0] == option->letter && !word[1]))
            return option;
        failure_list(known, dashes, option_name(option, transport).text);
    }
    fail(failure, "bad_request", "`%s` has no option \"%s%.100s\". It takes: %s.", query->name,
         dashes + (dashes[0] && name[0] && !name[1]), name, known);
    return NULL;
}

bool query_finish(struct request *request, uint64_t now_unix_ns, struct failure *failure)
{
    if (time_range_is_given(request->range) &&
        !time_range_resolve(request->range, now_unix_ns, &request->window, failure))
        return false;
    if (request_has_window(request) && request->threads)
        return fail(failure, "bad_request",
                    "the history keeps a process's threads merged. Leave out `threads`, or the "
                    "range of time.");
    return !request->query->check || request->query->check(request, now_unix_ns, failure);
}

int query_put_json(struct profile *profile, const struct request *request, struct sink *sink)
{
    struct json json = json_start(sink);
    if (!request->query->has_baseline)
        heading_put_window_json(&json, profile);
    /* A look at the stacks has warnings of its own to add. */
    if (!request->query->has_baseline && request->detail != DETAIL_STACKS)
        warnings_put_json(&json, profile, request->sample_kind);
    int error = request->query->put_json(profile, request, &json);
    return error ? error : json_finish(&json);
}
