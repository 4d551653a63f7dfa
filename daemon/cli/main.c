/* ringprof: the terminal, the choice of command, and the exit status. */
#include "cli/common/commands.h"
#include "cli/common/name_lookup.h"
#include "core/util/print.h"

#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { STATUS_FAILED = 1, STATUS_USAGE = 2 };

static void put_ansi_code(struct sink *sink, enum tone tone)
{
    static const char *const codes[] = {"\033[0m", "\033[1m", "\033[2m", "\033[33m", "\033[31m"};
    sink_puts(sink, codes[tone]);
}

static struct screen describe_screen(struct sink *sink)
{
    struct screen screen = {sink};
    struct winsize size = {0};
    if (!isatty(STDOUT_FILENO))
        return screen;
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    const char *columns = getenv("COLUMNS");
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    screen.columns = (uint32_t)min_u64(columns ? strtoul(columns, NULL, 10) : 0, UINT16_MAX);
    if (!screen.columns)
        screen.columns = size.ws_col ? size.ws_col : 80;
    if (!(no_colour && no_colour[0]) && !(terminal && strcmp(terminal, "dumb") == 0))
        screen.set_tone = put_ansi_code;
    return screen;
}

/* A query that is not listed is a view. */
static command *command_of(const struct query *query)
{
    static const struct {
        const char *query;
        command *run;
    } commands[] = {{"dump", command_dump}, {"export", command_export},
                    {"top", command_top},   {"doctor", command_doctor},
                    {"run", command_run},   {"attach", command_attach},
                    {"now", command_now}};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].query, query->name) == 0)
            return commands[i].run;
    }
    return query->control ? command_control : command_view;
}

static bool run(const struct invocation *invocation, struct sink *sink, struct failure *failure)
{
    const struct query *query = invocation->request.query;
    struct screen screen = describe_screen(sink);
    if (invocation->wants_version)
        sink_puts(sink, "ringprof " RINGPROF_RELEASE "\n");
    else if (invocation->wants_help)
        help_put(sink, query);
    else if (query)
        return command_of(query)(invocation, &screen, failure);
    else
        return fail(failure, "bad_request",
                    "give a command, such as `ringprof ps`. `ringprof --help` lists them.");
    return true;
}

static void do_nothing(int signal)
{
    (void)signal;
}

int main(int count, char **arguments)
{
    struct invocation invocation;
    struct failure failure = {0};
    struct sink sink;
    symbolizer_become_child(count, arguments);
    /* Only for the widths of characters. Names are UTF-8 whatever the user's locale is. */
    setlocale(LC_CTYPE, "C.UTF-8");
    /* Not ignored, which the command of `run` would inherit. */
    if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
        signal(SIGXFSZ, SIG_IGN);
    sink_open_fd(&sink, STDOUT_FILENO);

    bool is_done = arguments_read(count, arguments, &invocation, &failure) &&
                   run(&invocation, &sink, &failure);
    name_lookup_stop();
    if (!is_done && failure.code[0] && invocation.wants_json)
        failure_put_json(&sink, &failure);
    if (sink_flush(&sink) != 0 && is_done)
        is_done = fail(&failure, "cannot_write", "cannot write to standard output: %s.",
                       strerror(-sink.error));
    if (!is_done && failure.code[0])
        print_complaint("ringprof", failure.message);
    if (is_done || failure.status)
        return failure.status;
    bool is_misuse =
        strcmp(failure.code, "bad_request") == 0 || strcmp(failure.code, "unknown_query") == 0;
    return is_misuse ? STATUS_USAGE : STATUS_FAILED;
}
