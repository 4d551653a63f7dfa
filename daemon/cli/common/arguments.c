#include "cli/common/arguments.h"

#include "core/format/parse_value.h"
#include "core/util/clock.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>

/* What getopt_long gives for an operand, and for the first of the query's options. */
enum { FOUND_OPERAND = 1, FOUND_OPTION = 256 };

/* The options are the command's, once it has been named. */
struct parser {
    struct invocation *invocation;
    char **arguments;
    int count;
    bool is_done; /* nothing has failed; parsing goes on regardless, for --json and --help */
    struct failure *failure;
    struct option options[QUERY_MOST_OPTIONS + 1];
    struct option_name names[QUERY_MOST_OPTIONS];
    char letters[2 * QUERY_MOST_OPTIONS + 8];
};

/* The next word, if it is no option; otherwise "". Taking it moves `optind`. */
static char *peek(const struct parser *parser, int ahead)
{
    char *word = optind + ahead < parser->count ? parser->arguments[optind + ahead] : "";
    return word[0] == '-' && word[1] ? "" : word;
}

static void add_options(struct parser *parser, const struct query *query)
{
    struct option *next = parser->options;
    for (int i = 0; query->options[i]; i++) {
        const struct query_option *option = query->options[i];
        if (!(option->transports & TRANSPORT_COMMAND_LINE))
            continue;
        parser->names[i] = option_name(option, TRANSPORT_COMMAND_LINE);
        *next++ = (struct option){parser->names[i].text,
                                  option->value ? required_argument : optional_argument, NULL,
                                  FOUND_OPTION + i};
        if (option->letter)
            memcpy(strchr(parser->letters, '\0'),
                   (char[]){option->letter, option->value ? ':' : '\0'}, 2);
    }
}

/* A time may have been typed as several words without quotes: 2026-03-01 03:00, or 5 min ago. */
static char *join_time(const struct parser *parser, char joined[WORD_BYTES], char *value)
{
    char text[WORD_BYTES];
    size_t length = (size_t)snprintf(text, sizeof text, "%s", value);
    int taken = 0;
    for (int ahead = 0; peek(parser, ahead)[0] && length < sizeof text; ahead++) {
        length += (size_t)snprintf(text + length, sizeof text - length, " %s", peek(parser, ahead));
        if (length < sizeof text && time_is_readable(text)) {
            value = memcpy(joined, text, sizeof text);
            taken = ahead + 1;
        }
    }
    optind += taken;
    return value;
}

/* `found` is what getopt_long gave for `word`. */
static bool take_option(const struct parser *parser, int found, char *word)
{
    static char joined[QUERY_MOST_OPTIONS][WORD_BYTES];
    struct request *request = &parser->invocation->request;
    bool is_long = word[1] == '-';
    if (!request->query)
        return fail(
            parser->failure, "bad_request",
            "\"%.100s\" is not a command. The command comes first; `ringprof --help` lists them.",
            word);
    /* By its whole name, since a later option could make an abbreviation mean something else. */
    char name[WORD_BYTES];
    snprintf(name, sizeof name, "%.*s", is_long ? (int)strcspn(word + 2, "=") : 1,
             word + 1 + is_long);
    /* A word may hold several letters, as -qo does. */
    if (!is_long)
        name[0] = (char)(found == '?' || found == ':' ? optopt : found);
    const struct query_option *option =
        query_find_option(request->query, name, TRANSPORT_COMMAND_LINE, parser->failure);
    if (!option)
        return false;
    struct option_name spelled = option_name(option, TRANSPORT_COMMAND_LINE);
    if (option->value && !optarg)
        return fail(parser->failure, "bad_request", "--%s needs a value: --%s %s.", spelled.text,
                    spelled.text, option->value);
    char *value = !optarg ? "true" : optarg + (optarg == word + 2 && *optarg == '=');
    if (option->read == option_time)
        value = join_time(parser, joined[found - FOUND_OPTION], value);
    optind += option->read == option_rise && strcmp(peek(parser, 0), "%") == 0;
    return option_set(request, option, value, parser->failure);
}

/* NAME=VALUE, also with spaces around the sign or in place of it. */
static bool take_setting(const struct parser *parser, char *argument)
{
    struct request *request = &parser->invocation->request;
    char *value = argument + strcspn(argument, "="), word[WORD_BYTES] = "";
    if (*value)
        *value++ = '\0';
    for (; !*value && peek(parser, 0)[0]; optind++)
        value = peek(parser, 0) + (peek(parser, 0)[0] == '=');
    optind += strcmp(peek(parser, 0), "%") == 0 || strcasecmp(peek(parser, 0), "hz") == 0;
    parse_word(argument, word);
    const struct query_option *option =
        query_find_option(request->query, word + (strncmp(word, "ringprof_", 9) == 0 ? 9 : 0),
                          TRANSPORT_SOCKET, parser->failure);
    return option ? option_set(request, option, value, parser->failure)
                  : fail(parser->failure, "bad_request",
                         "\"%.100s\" is not a setting that can change while a process runs. Use "
                         "budget=SHARE, sample=HZ or heap=on, as in budget=5%% sample=99.",
                         argument);
}

static bool take_operand(struct parser *parser, char *argument)
{
    struct request *request = &parser->invocation->request;
    const struct query *query = request->query;
    if (!query && strcmp(argument, "help") == 0)
        return parser->invocation->wants_help = true;
    if (!query) {
        if (query_start(request, argument, TRANSPORT_COMMAND_LINE, parser->failure))
            add_options(parser, request->query);
        return request->query;
    }
    if (query->control == PROTOCOL_SET && !request->target_count && strchr(argument, '='))
        return fail(parser->failure, "bad_request", "the target comes first, as in: %s",
                    query->example);
    if (!query->control || !request->target_count)
        return request_add_target(request, argument, parser->failure);
    if (query->control == PROTOCOL_SET)
        return take_setting(parser, argument);
    if (request->control.pattern)
        return fail(parser->failure, "bad_request",
                    "`%s` takes one pattern. Quote it, so that the shell leaves it alone: %s",
                    query->name, query->example);
    return option_set(request, query->options[0], argument, parser->failure);
}

/* An option may be typed in any case, with _ for -, and a letter with two dashes. */
static void normalise(char *word)
{
    if (word[0] != '-' || !word[1] || strcmp(word, "-V") == 0)
        return;
    for (char *at = word + 1, *end = word[1] == '-' ? strchrnul(word, '=') : at + 1; at < end; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    if (word[1] == '-' && isalpha((unsigned char)word[2]) && strcspn(word, "=") == 3)
        memmove(word, word + 1, strlen(word));
}

/* By the whole word, or the h in a mistyped option would turn its error into success. */
static bool *own_switch(struct invocation *invocation, const char *word)
{
    return strcmp(word, "--json") == 0                                 ? &invocation->wants_json
           : strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0    ? &invocation->wants_help
           : strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0 ? &invocation->wants_version
                                                                       : NULL;
}

bool arguments_read(int count, char **arguments, struct invocation *invocation,
                    struct failure *failure)
{
    *invocation = (struct invocation){0};
    struct request *request = &invocation->request;
    struct parser parser = {invocation, arguments, count, true, failure, .letters = "-:"};
    for (bool has_options = true; optind < count;) {
        char *word = arguments[optind];
        if (has_options)
            normalise(word);
        if (has_options && own_switch(invocation, word)) {
            *own_switch(invocation, arguments[optind++]) = true;
            continue;
        }
        optarg = NULL;
        int found = has_options
                        ? getopt_long(count, arguments, parser.letters, parser.options, NULL)
                        : (optind++, FOUND_OPERAND);
        if (found == FOUND_OPERAND && request->query && request->query->has_command) {
            request->run.command = &arguments[optind - 1];
            break;
        }
        has_options &= found != -1;
        if (found != FOUND_OPERAND && optarg && optarg == arguments[optind - 1] &&
            own_switch(invocation, optarg)) {
            optind--;
            optarg = NULL;
        }
        if (found != -1 && parser.is_done)
            parser.is_done = found == FOUND_OPERAND ? take_operand(&parser, word)
                                                    : take_option(&parser, found, word);
    }
    if (invocation->wants_version || (request->query ? invocation->wants_help : parser.is_done))
        return true;
    return parser.is_done && query_finish(request, clock_ns(CLOCK_REALTIME), failure);
}
