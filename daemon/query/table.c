#include "query/table.h"

#include "core/format/parse_value.h"
#include "export/formats.h"
#include "export/page_data.h"
#include "request/baseline.h"

#define BOTH (TRANSPORT_SOCKET | TRANSPORT_COMMAND_LINE)
#define ALL (BOTH | TRANSPORT_HTTP)
#define OPTION(id, name, value, transports, type, field, ...) \
    static const struct query_option id = {                   \
        name, value, transports, option_##type, offsetof(struct request, field), __VA_ARGS__}
#define RANGE &last, &from, &to

OPTION(match, "match", "GLOB", BOTH, pattern, match,
       "show only the names that match, such as 'db_*'");
OPTION(sort, "sort", "COLUMN", BOTH, sort, sort,
       "self, total, calls, mean, p50, p99, max, name, ...");
OPTION(limit, "limit", "N", BOTH, count, limit, "show at most N of them", 'n');
OPTION(threads, "threads", NULL, BOTH, switch, threads, "keep threads apart");
OPTION(classic, "classic", NULL, TRANSPORT_COMMAND_LINE, switch, report.classic,
       "print the seven-column report");
OPTION(output, "output", "FILE", TRANSPORT_COMMAND_LINE, text, output, "the file to write", 'o');
OPTION(detail, "detail", "LEVEL", TRANSPORT_SOCKET, detail, detail, NULL);
OPTION(slow_match, "match", "GLOB", TRANSPORT_SOCKET, pattern, match, NULL);
OPTION(slow_tag, "tag", "GLOB", TRANSPORT_SOCKET, pattern, tag, NULL);
OPTION(ended, "ended", NULL, TRANSPORT_SOCKET, switch, ended, NULL);
OPTION(pattern, "pattern", "GLOB", TRANSPORT_SOCKET, pattern, control.pattern, NULL);
OPTION(budget, "budget", "SHARE", TRANSPORT_SOCKET, budget, control.budget, NULL);
OPTION(set_rate, "sample", "HZ", BOTH, rate, control.sample,
       "samples for each CPU second of each thread");
OPTION(set_heap, "heap", "on|SIZE", BOTH, heap, control.heap,
       "sample the heap, or with off stop that");
OPTION(run_heap, "heap", NULL, BOTH, heap, run.heap,
       "sample the heap too; --heap=64K sets the bytes between");
OPTION(run_quiet, "quiet", NULL, BOTH, switch, run.quiet, "print no report", 'q');
OPTION(run_preload, "preload", NULL, BOTH, switch, run.preload,
       "preload the library, as -finstrument-functions needs");
OPTION(run_rate, "sample", "HZ", BOTH, rate, run.sample,
       "samples for each CPU second of each thread");
OPTION(attach_rate, "sample", "HZ", BOTH, rate, attach.sample,
       "samples for each CPU second of each thread; 99");
OPTION(duration, "for", "TIME", BOTH, duration, attach.duration_ns,
       "stop after that long, such as 30s");
OPTION(by, "by", "SIDE", BOTH, dimension, hits.by,
       "function (default), line, module, thread, scope, holder");
OPTION(stacks, "stacks", NULL, BOTH, switch, hits.stacks, "show the tree of stacks");
OPTION(now_stacks, "stacks", NULL, BOTH, switch, now.stacks,
       "with every thread's stack, and what it waits for");
OPTION(function, "function", "GLOB", BOTH, pattern, hits.only[DIMENSION_FUNCTION],
       "count only the samples in these functions");
OPTION(module, "module", "GLOB", BOTH, pattern, hits.only[DIMENSION_MODULE],
       "count only those in these programs or libraries");
OPTION(thread, "thread", "GLOB", BOTH, pattern, hits.only[DIMENSION_THREAD],
       "count only those of these threads, by name or id");
OPTION(scope, "scope", "GLOB", BOTH, pattern, hits.only[DIMENSION_SCOPE],
       "count only those in these scopes' self time");
OPTION(kind, "kind", "KIND", BOTH, sample_kind, sample_kind,
       "cpu (the default), wait, idle, alloc or heap");
OPTION(tag, "tag", "GLOB", BOTH, pattern, tag, "show only the calls with such a tag");
OPTION(metric, "metric", "COLUMN", BOTH, metric, diff.metric,
       "mean (the default), p50, p99, self, calls, ...");
OPTION(fail_over, "fail_over", "RISE", BOTH, rise, diff.fail_over_ppm,
       "exit with 3 if a scope rose more, as in 10%");
OPTION(min_calls, "min_calls", "N", BOTH, count, diff.min_calls,
       "take scopes with fewer calls for noise; 10");
OPTION(base_from, "base_from", "TIME", BOTH, time, diff.base_range.from,
       "the start of the window to compare with");
OPTION(base_to, "base_to", "TIME", BOTH, time, diff.base_range.to, "its end");
OPTION(format, "format", "NAME", BOTH, format, export.format,
       "pprof, folded, speedscope, trace, prometheus or html", 'f');
OPTION(samples, "samples", NULL, BOTH, switch, samples, "take the samples, and not the scopes");
OPTION(export_idle, "idle", NULL, BOTH, switch, export.idle, "with the time of idle scopes");
OPTION(page_idle, "idle", NULL, TRANSPORT_SOCKET, switch, page.idle, NULL);
OPTION(page_name, "name", "NAME", TRANSPORT_SOCKET, text, page.name, NULL);
OPTION(search, "search", "TEXT", TRANSPORT_SOCKET, text, search, NULL);
OPTION(call_tid, "tid", "N", TRANSPORT_SOCKET, count, page.tid, NULL);
OPTION(call_duration, "duration_ns", "N", TRANSPORT_SOCKET, count, page.duration_ns, NULL);
OPTION(parts, "parts", "LIST", TRANSPORT_SOCKET, text, page.parts, NULL);
OPTION(viewer, "viewer", "N", TRANSPORT_SOCKET, count, load.viewer, NULL);
OPTION(serial, "serial", "N", TRANSPORT_SOCKET, count, load.serial, NULL);
OPTION(trend_name, "name", "NAME", TRANSPORT_SOCKET, text, trend.name, NULL);
OPTION(span, "span", NULL, TRANSPORT_SOCKET, switch, trend.span, NULL);
OPTION(interval, "interval", "TIME", TRANSPORT_COMMAND_LINE, interval, top.interval_ns,
       "between two updates; 1s", 'd');
OPTION(last, "last", "TIME", BOTH, time, range.last,
       "only that much of the past, such as 90s or 1h30m");
OPTION(from, "from", "TIME", BOTH, time, range.from,
       "from then on: 03:00, 10m ago, 2026-03-01 03:00");
OPTION(to, "to", "TIME", BOTH, time, range.to, "up to then");

static bool fail_for_lack(const struct request *request, const char *missing,
                          struct failure *failure)
{
    return fail(failure, "bad_request", "`%s` needs a %s, as in: %s", request->query->name, missing,
                request->query->example);
}

#define CHECK(name)                                                        \
    static bool check_##name(struct request *request,                      \
                             __attribute__((unused)) uint64_t now_unix_ns, \
                             __attribute__((unused)) struct failure *failure)

static void default_diff(struct request *request)
{
    request->diff.fail_over_ppm = UINT64_MAX;
    request->diff.min_calls = 10;
    request->diff.metric = COLUMN_MEAN;
}

CHECK(diff)
{
    if (request->samples && request->diff.metric != COLUMN_MEAN &&
        request->diff.metric != COLUMN_SELF)
        return fail(failure, "bad_request",
                    "samples are compared by each function's own. Leave out `metric`.");
    request->diff.metric = request->samples ? COLUMN_SELF : request->diff.metric;
    return baseline_check(request, now_unix_ns, failure);
}

CHECK(export)
{
    const struct format **chosen = &request->export.format;
    if (!*chosen && (!request->output || strcmp(request->output, "-") == 0))
        return fail(
            failure, "bad_request",
            "`export` needs a format: pprof, folded, speedscope, trace, prometheus or html. "
            "Give --format, or -o before a file's name, as in: %s",
            request->query->example);
    if (!*chosen && !(*chosen = export_find(request->output, true, failure)))
        return false;
    request->detail = (*chosen)->detail;
    return true;
}

CHECK(now)
{
    request->detail = request->now.stacks ? DETAIL_STACKS : DETAIL_ALL;
    return true;
}

CHECK(trend)
{
    return request_has_window(request) ||
           time_range_resolve((struct time_range){"1h"}, now_unix_ns, &request->window, failure);
}

CHECK(page)
{
    request->detail = page_detail(request);
    return true;
}

static void default_metrics(struct request *request)
{
    request->ended = true;
}

CHECK(control)
{
    const char *missing =
        request->query->control == PROTOCOL_SET ? "budget or a sample rate" : "pattern";
    return (request->target_count && (request->control.pattern || request->control.budget ||
                                      request->control.sample || request->control.heap)) ||
           fail_for_lack(request, request->target_count ? missing : "target", failure);
}

CHECK(run)
{
    return request->run.command || fail_for_lack(request, "command", failure);
}

CHECK(attach)
{
    uint32_t hz = 1;
    if (request->attach.sample && parse_rate(request->attach.sample, &hz) && !hz)
        return fail(failure, "bad_request",
                    "at a rate of 0 there would be no samples. Give one such as 99.");
    return request->target_count || fail_for_lack(request, "pid or a name", failure);
}

CHECK(doctor)
{
    return !request->target_count ||
           (request->target_count == 1 && request_target_kind(request->targets[0]) == TARGET_PID) ||
           fail(failure, "bad_request", "`doctor` takes one pid, as in: %s",
                request->query->example);
}

/* clang-format off */
const struct query queries[] = {
    {"ps", ALL, DETAIL_INFO, {&match, &limit},
     "[TARGET...]", "list the processes, their settings and health",
     "Here no target also means those that have ended. --match applies to their names.",
     "ringprof ps", ps_put_json, ps_put_text},
    {"report", ALL, DETAIL_TOTALS, {&match, &sort, &limit, &classic, RANGE},
     "[TARGET...]", "show time by scope, most self time first",
     "Self time is a scope's total less that of the scopes inside it.",
     "ringprof report memcached --sort p99 --limit 10", report_put_json, report_put_text},
    {"tree", ALL, DETAIL_TOTALS, {&match, &sort, &limit, &threads, RANGE},
     "[TARGET...]", "show time by call path",
     "--match and --limit keep the callers of every row that they keep.",
     "ringprof tree 4120 --threads", tree_put_json, tree_put_text},
    {"now", ALL, DETAIL_ALL, {&match, &limit, &now_stacks},
     "[TARGET...]", "show what every thread is inside at this moment",
     "The longest stuck come first. For a process that died, that is the moment of its death. "
     "--match keeps the threads whose "
     "name or one of whose open scopes matches. --stacks stops no thread, names deadlocks, and "
     "works on any process that you may read, with no daemon.", "ringprof now memcached --stacks",
     now_put_json, now_put_text, .check = check_now},
    {"slow", ALL, DETAIL_ALL, {&match, &limit, &tag, RANGE},
     "[TARGET...]", "show the slowest calls, and what ran inside and beside each",
     "Each name keeps its slowest calls since the start and of late. Without --limit it prints 5,"
     " of several names, and none that lies inside another of them.",
     "ringprof slow memcached --last 1h --match 'process_*'", slow_put_json, slow_put_text,
     .takes_range_of_file = true},
    {"recent", ALL, DETAIL_ALL, {&match, &limit},
     "[TARGET...]", "show each thread's last calls",
     "Each thread keeps its last 256 calls that were timed or had a timed one inside. --limit is "
     "for each thread, and the table shows 20 without it.", "ringprof recent 4120 --limit 50",
     recent_put_json, recent_put_text},
    {"hits", ALL, DETAIL_TOTALS, {&match, &limit, &by, &stacks, &function, &module, &thread,
     &scope, &kind, RANGE},
     "[TARGET...]", "show samples by function, line, module, thread or scope",
     "Start sampling with `ringprof attach`, `set` or `run`. The table shows 50 rows without "
     "--limit.", "ringprof hits memcached --scope transmit --by function", hits_put_json,
     hits_put_text},
    {"diff", ALL, DETAIL_TOTALS, {&match, &limit, &metric, &fail_over, &min_calls, &samples, &kind,
     RANGE, &base_from, &base_to},
     "[BEFORE] AFTER", "show what changed between two files, processes or windows",
     "With one target, its window is compared with as long a time just before, or with "
     "--base-from and --base-to. Sums are compared per second, except between two whole runs. "
     "A change that the spread of the calls could explain is noise, and never fails.", "ringprof diff old.ringprof new.ringprof --fail-over 10%", diff_put_json,
     diff_put_text, default_diff, check_diff, .has_baseline = true},
    {"dump", ALL, DETAIL_ALL, {&output, &detail, &slow_match, &slow_tag, &ended, RANGE},
     "[TARGET...]", "write a snapshot file, without a signal",
     "Several targets go into one file. Without -o it is NAME-PID-TIME.ringprof, here; `-o -` is "
     "standard output.", "ringprof dump memcached -o before.ringprof"},
    {"export", TRANSPORT_HTTP | TRANSPORT_COMMAND_LINE, DETAIL_TOTALS, {&limit, &threads, &output, &format,
     &samples, &kind, &export_idle, &viewer, &serial, RANGE},
     "[TARGET...]", "write a profile for another tool, or a page to send",
     "Without --format, the file's name decides: .pb.gz, .folded, .speedscope.json, .trace.json, "
     ".prom or .html. Without -o it goes to standard output. --limit folds the smallest paths "
     "into their parents; in a trace it counts the slow calls.",
     "ringprof export memcached --last 5m -o memcached.pb.gz", .check = check_export},
    {"top", TRANSPORT_COMMAND_LINE, DETAIL_INFO, {&match, &sort, &interval},
     "[TARGET...]", "watch the numbers change, in the terminal", "The key ? lists the other keys.",
     "ringprof top memcached", .has_no_json = true},
    {"trend", TRANSPORT_HTTP | TRANSPORT_SOCKET, DETAIL_INFO, {&trend_name, &span, RANGE},
     .check = check_trend},
    {"storage", TRANSPORT_SOCKET, DETAIL_INFO, {NULL}},
    {"page", TRANSPORT_HTTP, DETAIL_ALL, {&match, &search, &limit, &page_idle, &page_name, &parts,
     &call_tid, &call_duration, &viewer, &serial, RANGE},
     .put_json = page_put_json, .check = check_page},
    {"metrics", TRANSPORT_HTTP, DETAIL_TOTALS, {NULL}, .set_defaults = default_metrics,
     .skips_restored = true},
    {"enable", BOTH, DETAIL_INFO, {&pattern},
     "TARGET PATTERN", "switch scopes or functions on while the process runs",
     "The pattern must match a scope that the process has entered, or a function of a program "
     "built with the flags of ringprof-gcc or ringprof-xray.", "ringprof enable memcached 'item_*'",
     .check = check_control, PROTOCOL_ENABLE},
    {"disable", BOTH, DETAIL_INFO, {&pattern},
     "TARGET PATTERN", "switch scopes or functions off while the process runs",
     "A disabled scope is neither timed nor counted. The pattern must match a scope that the "
     "process has entered, and also holds for those that it enters later.",
     "ringprof disable memcached 'item_*'", .check = check_control, PROTOCOL_DISABLE},
    {"set", BOTH, DETAIL_INFO, {&budget, &set_rate, &set_heap},
     "TARGET [budget=SHARE] [sample=HZ] [heap=on]", "change a setting while the process runs",
     "The budget is a share up to 100%, or exact. A sample rate of 0 stops sampling. All "
     "override the environment.", "ringprof set memcached budget=5% sample=99",
     .check = check_control, PROTOCOL_SET},
    {"run", TRANSPORT_COMMAND_LINE, DETAIL_INFO, {&limit, &output, &run_quiet, &run_rate, &run_heap,
     &run_preload},
     "[OPTIONS] -- COMMAND", "run a command, and report on it at its exit",
     "It ends as the command does, with its status or by its signal. The report follows the "
     "command's own output. -o keeps the snapshot, which covers its children too; or the format "
     "that the name's ending says, as for `export`.",
     "ringprof run --sample 99 -o gzip.ringprof -- gzip -k big.log", .check = check_run,
     .has_command = true},
    {"attach", TRANSPORT_COMMAND_LINE, DETAIL_INFO, {&limit, &output, &attach_rate, &duration},
     "PID|NAME...", "sample processes that are already running, and report at the end",
     "It covers their threads and their children, and ends when the time is up, when they have "
     "ended, or at Ctrl-C. They are neither changed nor stopped. Meanwhile a daemon shows them like "
     "any other process. -o keeps the snapshot, or the format that the name's ending says, as for "
     "`export`.", "ringprof attach nginx --for 30s -o nginx.ringprof",
     .check = check_attach},
    {"doctor", TRANSPORT_COMMAND_LINE, DETAIL_INFO, {NULL},
     "[PID]", "say why a process does not show up or cannot dump",
     "Without a pid it checks the daemon and the attached processes. The exit status is 1 if it "
     "finds a problem.", "ringprof doctor 4120", .check = check_doctor},
    {NULL},
};
/* clang-format on */
