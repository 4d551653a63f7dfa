#include "views/request.h"

#include "core/text.h"
#include "core/value.h"
#include "views/export.h"
#include "views/heading.h"
#include "views/page.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define LIST_BYTES 320
#define MIN_CALLS_BY_DEFAULT 10

static void add_to_list(char list[LIST_BYTES], const char *prefix, const char *name)
{
    size_t used = strlen(list);
    snprintf(list + used, LIST_BYTES - used, "%s%s%s", used ? ", " : "", prefix, name);
}

bool request_comes_through(const struct query *query, enum door door)
{
    static const unsigned only[QUERY_KINDS] = {[QUERY_CONTROL] = DOOR_SOCKET | DOOR_COMMAND_LINE,
                                               [QUERY_EXPORT] = DOOR_HTTP | DOOR_COMMAND_LINE,
                                               [QUERY_TREND] = DOOR_HTTP | DOOR_SOCKET,
                                               [QUERY_PAGE] = DOOR_HTTP,
                                               [QUERY_METRICS] = DOOR_HTTP,
                                               [QUERY_TOP] = DOOR_COMMAND_LINE,
                                               [QUERY_DOCTOR] = DOOR_COMMAND_LINE,
                                               [QUERY_RUN] = DOOR_COMMAND_LINE};
    return !only[query->kind] || only[query->kind] & door;
}

bool request_start(struct request *request, const char *name, enum door door,
                   struct failure *failure)
{
    char word[VALUE_BYTES] = "", known[LIST_BYTES] = "";
    value_word(name, word);
    for (const struct query *query = queries; query->name; query++) {
        if (!request_comes_through(query, door))
            continue;
        add_to_list(known, "", query->name);
        if (strcmp(query->name, word) == 0) {
            *request = (struct request){.query = query,
                                        .limit = UINT64_MAX,
                                        .detail = query->detail,
                                        .metric = FIGURE_MEAN,
                                        .fail_over_ppm = UINT64_MAX,
                                        .min_calls = MIN_CALLS_BY_DEFAULT};
            return true;
        }
    }
    return fail(failure, "unknown_query", "unknown %s \"%.100s\". Use one of: %s.",
                door == DOOR_COMMAND_LINE ? "command" : "query", name, known);
}

struct option_name request_option_name(const struct request_option *option, enum door door)
{
    struct option_name name;
    snprintf(name.text, sizeof name.text, "%s", option->name);
    for (char *gap; door == DOOR_COMMAND_LINE && (gap = strchr(name.text, '_'));)
        *gap = '-';
    return name;
}

const struct request_option *request_find_option(const struct request *request, const char *name,
                                                 enum door door, struct failure *failure)
{
    const char *dashes = door == DOOR_SOCKET ? "" : "--";
    char word[VALUE_BYTES] = "", known[LIST_BYTES] = "";
    value_word(name, word);
    for (char *dash; (dash = strchr(word, '-'));)
        *dash = '_';
    add_to_list(known, dashes, door == DOOR_SOCKET ? "target" : "json");
    for (unsigned id = 0; id < OPTIONS; id++) {
        const struct request_option *option = &request_options[id];
        if (!(request->query->options & UINT64_C(1) << id) || !(option->doors & door))
            continue;
        if (strcmp(option->name, word) == 0 || (word[0] && word[0] == option->letter && !word[1]))
            return option;
        add_to_list(known, dashes, request_option_name(option, door).text);
    }
    fail(failure, "bad_request", "`%s` has no option \"%s%.100s\". It takes: %s.",
         request->query->name, dashes + (dashes[0] && name[0] && !name[1]), name, known);
    return NULL;
}

static bool set_count(uint64_t *count, const char *what, const char *value, struct failure *failure)
{
    char word[VALUE_BYTES] = "";
    value_word(value, word);
    const char *digits = word + (word[0] == '+');
    if (!digits[0] || digits[strspn(digits, DIGITS)])
        return fail(failure, "bad_request",
                    "cannot read the %s \"%.100s\". Give a whole number, such as 20.", what, value);
    *count = strtoull(digits, NULL, 10);
    return true;
}

static bool set_figure(enum figure *figure, bool is_sort, const char *value,
                       struct failure *failure)
{
    char word[VALUE_BYTES] = "";
    value_word(value, word);
    /* The share is of self time in one table and of the total in another, as is the default. */
    if (is_sort && strcmp(word, "share") == 0) {
        *figure = FIGURE_NONE;
        return true;
    }
    *figure = figure_named(value);
    return (*figure && (is_sort || *figure != FIGURE_NAME)) ||
           fail(failure, "bad_request",
                "cannot %s by \"%.100s\". Use one of: self, total, calls, untimed, open, min, "
                "mean, p50, p90, p99, p999, p9999, max%s.",
                is_sort ? "sort" : "compare", value, is_sort ? ", name" : "");
}

static bool set_fail_over(struct request *request, const char *value, struct failure *failure)
{
    char word[VALUE_BYTES] = "";
    value_word(value, word);
    const char *unit = value_decimal(word, &request->fail_over_ppm);
    request->fail_over_ppm /= 100;
    /* A bare 0.1 is a tenth to some, and a thousandth to others. */
    return (unit && (strcmp(unit, "%") == 0 || strcmp(unit, "percent") == 0 ||
                     (!*unit && (!request->fail_over_ppm || request->fail_over_ppm >= 10000)))) ||
           fail(failure, "bad_request",
                "cannot read the allowed rise \"%.100s\". Give it in percent, with the sign: 10%% "
                "or 0.5%%.",
                value);
}

static bool set_interval(struct request *request, const char *value, struct failure *failure)
{
    char seconds[VALUE_BYTES];
    snprintf(seconds, sizeof seconds, "%ss", value);
    return ((when_duration(value, &request->interval_ns) ||
             when_duration(seconds, &request->interval_ns)) &&
            request->interval_ns >= 100 * NS_PER_MS && request->interval_ns <= 3600 * NS_PER_S) ||
           fail(failure, "bad_request",
                "cannot use the interval \"%.100s\". Give a time from 100ms to 1h.", value);
}

static const char *const details[] = {"facts", "totals", "all"};

const char *request_detail_name(enum detail detail)
{
    return details[detail];
}

static bool set_detail(struct request *request, const char *value, struct failure *failure)
{
    char word[VALUE_BYTES] = "";
    value_word(value, word);
    for (request->detail = 0; request->detail < COUNT_OF(details); request->detail++) {
        if (strcmp(word, details[request->detail]) == 0)
            return true;
    }
    return fail(failure, "bad_request", "`detail` is facts, totals or all, not \"%.100s\".", value);
}

static bool set_budget(struct request *request, const char *value, struct failure *failure)
{
    uint32_t ppm;
    request->budget = value;
    return value_budget(value, &ppm) ||
           fail(failure, "bad_request",
                "cannot read the budget \"%.100s\". Give a share up to 100%%, such as 5%%, or "
                "exact.",
                value);
}

static bool set_sample(struct request *request, const char *value, struct failure *failure)
{
    uint32_t hz;
    request->sample = value;
    return value_rate(value, &hz) ||
           fail(failure, "bad_request",
                "cannot read the sampling rate \"%.100s\". Give samples a second from 0 to %d, "
                "such as 99.",
                value, SAMPLE_MAX_HZ);
}

static bool set_side(struct request *request, const char *value, struct failure *failure)
{
    char word[VALUE_BYTES] = "";
    value_word(value, word);
    for (request->by = 0; request->by < SIDES; request->by++) {
        const char *name = request_options[OPTION_FUNCTION + (int)request->by].name;
        if (strncmp(word, name, strlen(name)) == 0 &&
            strspn(word + strlen(name), "s") == strlen(word + strlen(name)))
            return true;
    }
    return fail(failure, "bad_request",
                "cannot count by \"%.100s\". Use one of: function, module, thread, scope.", value);
}

bool request_set(struct request *request, const struct request_option *option, const char *value,
                 struct failure *failure)
{
    enum option_id id = (enum option_id)(option - request_options);
    bool *const switches[OPTIONS] = {
        [OPTION_THREADS] = &request->threads, [OPTION_CLASSIC] = &request->classic,
        [OPTION_STACKS] = &request->stacks,   [OPTION_SAMPLES] = &request->samples,
        [OPTION_IDLE] = &request->idle,       [OPTION_ENDED] = &request->ended,
        [OPTION_SPAN] = &request->span};
    const char **const texts[OPTIONS] = {[OPTION_OUTPUT] = &request->output,
                                         [OPTION_NAME] = &request->name,
                                         [OPTION_PARTS] = &request->parts,
                                         [OPTION_LAST] = &request->when.last,
                                         [OPTION_FROM] = &request->when.from,
                                         [OPTION_TO] = &request->when.to,
                                         [OPTION_BASE_FROM] = &request->base_when.from,
                                         [OPTION_BASE_TO] = &request->base_when.to};
    const char **const patterns[OPTIONS] = {[OPTION_MATCH] = &request->match,
                                            [OPTION_PATTERN] = &request->pattern,
                                            [OPTION_TAG] = &request->tag,
                                            [OPTION_SLOW_MATCH] = &request->match,
                                            [OPTION_SLOW_TAG] = &request->tag,
                                            [OPTION_FUNCTION] = &request->only[SIDE_FUNCTION],
                                            [OPTION_MODULE] = &request->only[SIDE_MODULE],
                                            [OPTION_THREAD] = &request->only[SIDE_THREAD],
                                            [OPTION_SCOPE] = &request->only[SIDE_SCOPE]};
    switch (id) {
    case OPTION_SORT:
        return set_figure(&request->sort, true, value, failure);
    case OPTION_METRIC:
        return set_figure(&request->metric, false, value, failure);
    case OPTION_LIMIT:
        return set_count(&request->limit, "limit", value, failure);
    case OPTION_MIN_CALLS:
        return set_count(&request->min_calls, "number of calls", value, failure);
    case OPTION_FAIL_OVER:
        return set_fail_over(request, value, failure);
    case OPTION_DETAIL:
        return set_detail(request, value, failure);
    case OPTION_FORMAT:
        return (request->format = export_find(value, false, failure));
    case OPTION_INTERVAL:
        return set_interval(request, value, failure);
    case OPTION_BUDGET:
        return set_budget(request, value, failure);
    case OPTION_SAMPLE:
        return set_sample(request, value, failure);
    case OPTION_BY:
        return set_side(request, value, failure);
    default:
        break;
    }
    if (switches[id])
        return value_switch(value, switches[id]) ||
               fail(failure, "bad_request", "`%s` is true or false, not \"%.100s\".", option->name,
                    value);
    *(texts[id] ? texts[id] : patterns[id]) = value;
    return texts[id] || strlen(value) < LINK_TEXT_BYTES ||
           fail(failure, "bad_request", "the pattern is too long. Keep it under %d bytes.",
                LINK_TEXT_BYTES);
}

enum target_kind request_target_kind(const char *target)
{
    size_t length = strlen(target), suffix = strlen(".ringprof");
    if (strchr(target, '/') ||
        (length >= suffix && strcmp(target + length - suffix, ".ringprof") == 0))
        return TARGET_FILE;
    return strspn(target, DIGITS) == length ? TARGET_PID : TARGET_NAME;
}

bool request_add_target(struct request *request, char *target, struct failure *failure)
{
    if (!strchr(target, '/')) {
        target += strspn(target, SPACES);
        for (size_t end = strlen(target); end && strchr(SPACES, target[end - 1]); end--)
            target[end - 1] = '\0';
    }
    /* Most likely a shell variable that was not set, so it must not come to mean every host. */
    if (!target[0])
        return fail(failure, "bad_request",
                    "a target is empty. Give a pid or a name, or no target at all for every live "
                    "process.");
    if (request->target_count == REQUEST_MAX_TARGETS)
        return fail(failure, "bad_request",
                    "more than %d targets. A name stands for all of its processes.",
                    REQUEST_MAX_TARGETS);
    request->targets[request->target_count++] = target;
    return true;
}

/* One target has its window compared with the same length of time just before. */
static bool find_base_window(struct request *request, uint64_t now_unix_ns, struct failure *failure)
{
    struct interval window = request->window;
    request->base_window = window;
    if (when_is_given(request->base_when))
        return when_resolve(request->base_when, now_unix_ns, &request->base_window, failure);
    if (request->target_count == 2)
        return true;
    uint64_t length_ns = min_u64(window.to_unix_ns, now_unix_ns) - window.from_unix_ns;
    request->base_window = (struct interval){max_u64(excess_u64(window.from_unix_ns, length_ns), 1),
                                             window.from_unix_ns};
    return window.from_unix_ns ||
           fail(failure, "bad_request",
                "`diff` needs two targets, or a window with a start, as in `ringprof diff "
                "old.ringprof new.ringprof` or `ringprof diff memcached --last 5m`.");
}

static bool find_windows(struct request *request, uint64_t now_unix_ns, struct failure *failure)
{
    if (when_is_given(request->when) &&
        !when_resolve(request->when, now_unix_ns, &request->window, failure))
        return false;
    if (request_has_window(request) && request->threads)
        return fail(failure, "bad_request",
                    "the history keeps a process's threads merged. Leave out `threads`, or the "
                    "range of time.");
    if (request->query->kind != QUERY_DIFF)
        return true;
    if (request->target_count > 2)
        return fail(failure, "bad_request", "`diff` compares two targets, not %u.",
                    request->target_count);
    return find_base_window(request, now_unix_ns, failure);
}

struct request request_side(const struct request *request, bool is_baseline)
{
    struct request side = *request;
    if (is_baseline)
        side.window = request->base_window;
    if (request->query->kind != QUERY_DIFF || request->target_count != 2)
        return side;
    side.targets[0] = request->targets[!is_baseline];
    side.target_count = 1;
    /* A file can be the baseline of a process's window. */
    if (request_target_kind(side.targets[0]) == TARGET_FILE &&
        request_target_kind(request->targets[is_baseline]) != TARGET_FILE)
        side.window = (struct interval){0};
    return side;
}

void request_end_baseline(const struct request *diff, struct request *baseline,
                          uint64_t covered_from_unix_ns)
{
    /* A point's numbers are taken a moment after the time that it is filed under. */
    const uint64_t lag_ns = 150 * NS_PER_MS;
    struct interval *window = &baseline->window;
    if (when_is_given(diff->base_when) || diff->target_count == 2 || covered_from_unix_ns <= lag_ns)
        return;
    uint64_t earlier_ns = excess_u64(window->to_unix_ns, covered_from_unix_ns - lag_ns);
    window->from_unix_ns = max_u64(excess_u64(window->from_unix_ns, earlier_ns), 1);
    window->to_unix_ns -= earlier_ns;
}

static bool find_format(struct request *request, struct failure *failure)
{
    if (!request->format && (!request->output || strcmp(request->output, "-") == 0))
        return fail(
            failure, "bad_request",
            "`export` needs a format: pprof, folded, speedscope, trace, prometheus or html. "
            "Give --format, or -o before a file's name, as in: %s",
            request->query->example);
    if (!request->format && !(request->format = export_find(request->output, true, failure)))
        return false;
    request->detail = request->format->detail;
    return true;
}

bool request_finish(struct request *request, uint64_t now_unix_ns, struct failure *failure)
{
    const struct query *query = request->query;
    const char *missing = NULL;
    if (query->kind == QUERY_TREND && !when_is_given(request->when))
        request->when.last = "1h";
    if (!find_windows(request, now_unix_ns, failure) ||
        (query->kind == QUERY_EXPORT && !find_format(request, failure)))
        return false;
    if (query->kind == QUERY_PAGE && !page_wants_calls(request))
        request->detail = DETAIL_TOTALS;
    if (query->kind == QUERY_CONTROL && !request->pattern && !request->budget && !request->sample)
        missing = query->control == LINK_SET ? "budget or a sample rate" : "pattern";
    if (query->kind == QUERY_CONTROL && !request->target_count)
        missing = "target";
    if (query->kind == QUERY_RUN && !request->command)
        missing = "command";
    return !missing || fail(failure, "bad_request", "`%s` needs a %s, as in: %s", query->name,
                            missing, query->example);
}

bool request_matches(const struct request *request, const char *text, size_t length)
{
    return !request->match || text_matches(request->match, text, length);
}

int request_put_json(const struct request *request, struct profile *profile, struct sink *sink)
{
    struct json json = json_start(sink);
    if (request->query->kind != QUERY_DIFF)
        heading_put_window_json(&json, profile);
    int error = request->query->put_json(profile, request, &json);
    return error ? error : json_finish(&json);
}
