/* The tables of request.h. */
#include "views/page.h"

#define BOTH (DOOR_SOCKET | DOOR_COMMAND_LINE)
#define NARROWING (TAKES(MATCH) | TAKES(LIMIT))
#define WINDOW (TAKES(LAST) | TAKES(FROM) | TAKES(TO))

const struct request_option request_options[OPTIONS + 1] = {
    [OPTION_MATCH] = {"match", "GLOB", BOTH, "show only the names that match, such as 'db_*'"},
    [OPTION_SORT] = {"sort", "COLUMN", BOTH, "self, total, calls, mean, p50, p99, max, name, ..."},
    [OPTION_LIMIT] = {"limit", "N", BOTH, "show at most N of them", 'n'},
    [OPTION_THREADS] = {"threads", NULL, BOTH, "keep threads apart"},
    [OPTION_CLASSIC] = {"classic", NULL, DOOR_COMMAND_LINE, "print the seven-column report"},
    [OPTION_OUTPUT] = {"output", "FILE", DOOR_COMMAND_LINE, "the file to write", 'o'},
    [OPTION_DETAIL] = {"detail", "LEVEL", DOOR_SOCKET},
    [OPTION_SLOW_MATCH] = {"match", "GLOB", DOOR_SOCKET},
    [OPTION_SLOW_TAG] = {"tag", "GLOB", DOOR_SOCKET},
    [OPTION_PATTERN] = {"pattern", "GLOB", DOOR_SOCKET},
    [OPTION_BUDGET] = {"budget", "SHARE", DOOR_SOCKET},
    [OPTION_SAMPLE] = {"sample", "HZ", BOTH, "samples for each CPU second of each thread"},
    [OPTION_BY] = {"by", "SIDE", BOTH, "function (the default), module, thread or scope"},
    [OPTION_STACKS] = {"stacks", NULL, BOTH, "show the tree of stacks"},
    [OPTION_FUNCTION] = {"function", "GLOB", BOTH, "count only the samples in these functions"},
    [OPTION_MODULE] = {"module", "GLOB", BOTH, "count only those in these programs or libraries"},
    [OPTION_THREAD] = {"thread", "GLOB", BOTH, "count only those of these threads, by name or id"},
    [OPTION_SCOPE] = {"scope", "GLOB", BOTH, "count only those in these scopes' self time"},
    [OPTION_TAG] = {"tag", "GLOB", BOTH, "show only the calls with such a tag"},
    [OPTION_METRIC] = {"metric", "COLUMN", BOTH, "mean (the default), p50, p99, self, calls, ..."},
    [OPTION_FAIL_OVER] = {"fail_over", "RISE", BOTH, "exit with 3 if a scope rose more, as in 10%"},
    [OPTION_MIN_CALLS] = {"min_calls", "N", BOTH, "take scopes with fewer calls for noise; 10"},
    [OPTION_FORMAT] = {"format", "NAME", BOTH,
                       "pprof, folded, speedscope, trace, prometheus or html", 'f'},
    [OPTION_SAMPLES] = {"samples", NULL, BOTH, "export the samples, and not the scopes"},
    [OPTION_IDLE] = {"idle", NULL, BOTH, "with the time of idle scopes"},
    [OPTION_ENDED] = {"ended", NULL, DOOR_SOCKET},
    [OPTION_NAME] = {"name", "NAME", DOOR_SOCKET},
    [OPTION_SPAN] = {"span", NULL, DOOR_SOCKET},
    [OPTION_PARTS] = {"parts", "LIST", DOOR_SOCKET},
    [OPTION_INTERVAL] = {"interval", "TIME", DOOR_COMMAND_LINE, "between two updates; 1s", 'd'},
    [OPTION_LAST] = {"last", "TIME", BOTH, "only that much of the past, such as 90s or 1h30m"},
    [OPTION_FROM] = {"from", "TIME", BOTH, "from then on: 03:00, 10m ago, 2026-03-01 03:00"},
    [OPTION_TO] = {"to", "TIME", BOTH, "up to then"},
    [OPTION_BASE_FROM] = {"base_from", "TIME", BOTH, "the start of the window to compare with"},
    [OPTION_BASE_TO] = {"base_to", "TIME", BOTH, "its end"},
};

const struct query queries[] = {
    {"ps", QUERY_FACTS, NARROWING, "[TARGET...]", "list the processes, their settings and health",
     "Here no target also means those that have ended. --match applies to their names.",
     "ringprof ps", ps_put_json, ps_put_text},
    {"report", QUERY_VIEW, NARROWING | WINDOW | TAKES(SORT) | TAKES(CLASSIC), "[TARGET...]",
     "show time by scope, most self time first",
     "Self time is a scope's total less that of the scopes inside it.",
     "ringprof report memcached --sort p99 --limit 10", report_put_json, report_put_text,
     DETAIL_TOTALS},
    {"tree", QUERY_VIEW, NARROWING | WINDOW | TAKES(SORT) | TAKES(THREADS), "[TARGET...]",
     "show time by call path", "--match and --limit keep the callers of every row that they keep.",
     "ringprof tree 4120 --threads", tree_put_json, tree_put_text, DETAIL_TOTALS},
    {"now", QUERY_VIEW, NARROWING, "[TARGET...]", "show what every thread is inside at this moment",
     "For a process that died, that is the moment of its death. --match keeps the threads whose "
     "name or one of whose open scopes matches.",
     "ringprof now memcached", now_put_json, now_put_text, DETAIL_ALL},
    {"slow", QUERY_VIEW, NARROWING | WINDOW | TAKES(TAG), "[TARGET...]",
     "show the slowest calls, and what ran inside and beside each",
     "Each name keeps its slowest calls since the start and of late. Without --limit it prints 5, "
     "of "
     "several names, and none that lies inside another of them.",
     "ringprof slow memcached --last 1h --match 'process_*'", slow_put_json, slow_put_text,
     DETAIL_ALL},
    {"recent", QUERY_VIEW, NARROWING, "[TARGET...]", "show each thread's last calls",
     "Each thread keeps its last 256 calls that were timed or had a timed one inside. --limit is "
     "for each thread, and the table shows "
     "20 without it.",
     "ringprof recent 4120 --limit 50", recent_put_json, recent_put_text, DETAIL_ALL},
    {"hits", QUERY_VIEW,
     NARROWING | WINDOW | TAKES(BY) | TAKES(STACKS) | TAKES(FUNCTION) | TAKES(MODULE) |
         TAKES(THREAD) | TAKES(SCOPE),
     "[TARGET...]", "show samples by function, module, thread or scope",
     "Start sampling with `ringprof set` or `ringprof run`. The table shows 50 rows without "
     "--limit.",
     "ringprof hits memcached --scope transmit --by function", hits_put_json, hits_put_text,
     DETAIL_TOTALS},
    {"diff", QUERY_DIFF,
     NARROWING | WINDOW | TAKES(BASE_FROM) | TAKES(BASE_TO) | TAKES(METRIC) | TAKES(FAIL_OVER) |
         TAKES(MIN_CALLS),
     "[BEFORE] AFTER", "show what changed between two files, processes or windows",
     "With one target, its window is compared with as long a time just before, or with "
     "--base-from and --base-to. A change that the spread of the calls could explain is noise, "
     "and never fails.",
     "ringprof diff old.ringprof new.ringprof --fail-over 10%", diff_put_json, diff_put_text,
     DETAIL_TOTALS},
    {"dump", QUERY_DUMP,
     TAKES(OUTPUT) | TAKES(DETAIL) | TAKES(ENDED) | TAKES(SLOW_MATCH) | TAKES(SLOW_TAG) | WINDOW,
     "[TARGET...]", "write a snapshot file, without a signal",
     "Several targets go into one file. Without -o it is NAME-PID-TIME.ringprof, here; `-o -` is "
     "standard output.",
     "ringprof dump memcached -o before.ringprof", .detail = DETAIL_ALL},
    {"export", QUERY_EXPORT,
     TAKES(FORMAT) | TAKES(OUTPUT) | TAKES(SAMPLES) | TAKES(THREADS) | TAKES(IDLE) | TAKES(LIMIT) |
         WINDOW,
     "[TARGET...]", "write a profile for another tool, or a page to send",
     "Without --format, the file's name decides: .pb.gz, .folded, .speedscope.json, .trace.json, "
     ".prom or .html. Without -o it goes to standard output. --limit folds the smallest paths into "
     "their parents; in a trace it counts the slow calls.",
     "ringprof export memcached --last 5m -o memcached.pb.gz"},
    {"top", QUERY_TOP, TAKES(INTERVAL) | TAKES(MATCH) | TAKES(SORT), "[TARGET...]",
     "watch the numbers change, in the terminal", "The key ? lists the other keys.",
     "ringprof top memcached"},
    {"trend", QUERY_TREND, TAKES(NAME) | TAKES(SPAN) | WINDOW},
    {"page", QUERY_PAGE, TAKES(PARTS) | TAKES(NAME) | TAKES(MATCH) | TAKES(IDLE) | WINDOW,
     .put_json = page_put_json, .detail = DETAIL_ALL},
    {"metrics", QUERY_METRICS, .detail = DETAIL_TOTALS},
    {"enable", QUERY_CONTROL, TAKES(PATTERN), "TARGET PATTERN",
     "switch scopes or functions on while the process runs",
     "The pattern must match a scope that the process has entered, or a function of a program "
     "built with the flags of ringprof-xray.",
     "ringprof enable memcached 'item_*'", .control = LINK_ENABLE},
    {"disable", QUERY_CONTROL, TAKES(PATTERN), "TARGET PATTERN",
     "switch scopes or functions off while the process runs",
     "A disabled scope is neither timed nor counted. The pattern must match a scope that the "
     "process has entered, and also holds for those that it enters later.",
     "ringprof disable memcached 'item_*'", .control = LINK_DISABLE},
    {"set", QUERY_CONTROL, TAKES(BUDGET) | TAKES(SAMPLE), "TARGET [budget=SHARE] [sample=HZ]",
     "change a setting while the process runs",
     "The budget is a share up to 100%, or exact. A sample rate of 0 stops sampling. Both override "
     "the environment.",
     "ringprof set memcached budget=5% sample=99", .control = LINK_SET},
    {"run", QUERY_RUN, TAKES(SAMPLE) | TAKES(OUTPUT) | TAKES(LIMIT), "[OPTIONS] -- COMMAND",
     "run a command with the library preloaded, and report at its exit",
     "The exit status is the command's. -o keeps the snapshot, which covers its children too.",
     "ringprof run --sample 99 -o gzip.ringprof -- gzip -k big.log"},
    {"doctor", QUERY_DOCTOR, 0, "[PID]", "say why a process does not show up or cannot dump",
     "Without a pid it checks the daemon and the attached processes. The exit status is 1 if it "
     "finds a problem.",
     "ringprof doctor 4120"},
    {NULL},
};
