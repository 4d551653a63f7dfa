/* Prints --help from the table of queries. */
#include "cli/common/arguments.h"

#include <stdio.h>

#define WIDTH 80

static const char targets[] =
    "A target is a pid, a name (all of its processes merged, ended ones included), or a snapshot "
    "file (it has a / or ends in .ringprof, and needs no daemon). No target means every live "
    "process.";

static void put_overview(const struct screen *screen)
{
    sink_puts(screen->sink, "Usage: ringprof COMMAND [TARGET...] [OPTIONS]\n\n"
                            "Shows where the programs that link libringprof spend their time.\n\n"
                            "Commands:\n");
    for (const struct query *query = queries; query->name; query++) {
        if (query->transports & TRANSPORT_COMMAND_LINE)
            sink_printf(screen->sink, "  %-9s%s\n", query->name, query->summary);
    }
    sink_puts(screen->sink, "\n");
    screen_say(screen, TONE_PLAIN, "%s `ringprof COMMAND --help` lists a command's options.",
               targets);
    sink_puts(screen->sink, "\nExample:\n  ringprofd &\n  ringprof report memcached\n");
}

static void put_options(struct sink *sink, const struct query *query)
{
    sink_puts(sink, "\nOptions:\n");
    for (const struct query_option *const *at = query->options, *option; (option = *at); at++) {
        char letter[8] = "", spelling[48];
        if (!(option->transports & TRANSPORT_COMMAND_LINE))
            continue;
        if (option->letter)
            snprintf(letter, sizeof letter, "-%c, ", option->letter);
        snprintf(spelling, sizeof spelling, "%s--%s %s", letter,
                 option_name(option, TRANSPORT_COMMAND_LINE).text,
                 option->value ? option->value : "");
        sink_printf(sink, "  %-21s%s\n", spelling, option->help);
    }
    if (!query->has_no_json)
        sink_printf(sink, "  %-21s%s\n", "--json", "print one line of JSON");
}

void help_put(struct sink *sink, const struct query *query)
{
    struct screen screen = {sink, WIDTH};
    if (!query) {
        put_overview(&screen);
        return;
    }
    sink_printf(sink, "Usage: ringprof %s %s%s\n\n", query->name, query->operands,
                query->has_command ? "" : " [OPTIONS]");
    screen_say(&screen, TONE_PLAIN, "%c%s. %s", query->summary[0] - 'a' + 'A', query->summary + 1,
               query->details);
    if (strstr(query->operands, "[TARGET")) {
        sink_puts(sink, "\n");
        screen_say(&screen, TONE_PLAIN, "%s", targets);
    }
    put_options(sink, query);
    sink_printf(sink, "\nExample:\n  %s\n", query->example);
}
