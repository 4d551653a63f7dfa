#include "cli/arguments.h"

#include "core/clock.h"
#include "core/value.h"

#include <stdio.h>
#include <string.h>

struct reader {
    char **next, **end;
    struct request *request;
    struct failure *failure;
};

static bool is_option(const char *argument)
{
    return argument[0] == '-' && strcmp(argument, "-") != 0;
}

static bool *own_switch(struct invocation *invocation, const char *argument)
{
    if (strcmp(argument, "--json") == 0)
        return &invocation->wants_json;
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
        return &invocation->wants_help;
    if (strcmp(argument, "--version") == 0 || strcmp(argument, "-V") == 0)
        return &invocation->wants_version;
    return NULL;
}

/* A time may have been typed as several words without quotes: 2026-03-01 03:00, or 5 min ago. */
static char *join_time(struct reader *reader, const struct request_option *option, char *value)
{
    static char joined[OPTIONS][VALUE_BYTES];
    char text[VALUE_BYTES];
    size_t length = (size_t)snprintf(text, sizeof text, "%s", value);
    for (char **word = reader->next;
         word < reader->end && !is_option(*word) && length < sizeof text; word++) {
        length += (size_t)snprintf(text + length, sizeof text - length, " %s", *word);
        if (length < sizeof text && when_is_readable(text)) {
            value = memcpy(joined[option - request_options], text, sizeof text);
            reader->next = word + 1;
        }
    }
    return value;
}

/* As --name, --name=VALUE, --name VALUE, -n VALUE or -nVALUE. */
static bool take_option(struct reader *reader, char *argument)
{
    bool is_long = argument[1] == '-';
    char letter[2] = {argument[1]};
    char *name = is_long ? argument + 2 : letter;
    char *value = is_long ? strchr(name, '=') : argument[2] ? argument + 2 : NULL;
    if (value && *value == '=')
        *value++ = '\0';
    const struct request_option *option =
        request_find_option(reader->request, name, DOOR_COMMAND_LINE, reader->failure);
    if (!option)
        return false;
    struct option_name spelled = request_option_name(option, DOOR_COMMAND_LINE);
    if (!value && option->value && reader->next == reader->end)
        return fail(reader->failure, "bad_request", "--%s needs a value: --%s %s.", spelled.text,
                    spelled.text, option->value);
    if (!value && option->value)
        value = *reader->next++;
    if (value && option >= &request_options[OPTION_LAST])
        value = join_time(reader, option, value);
    if (option == &request_options[OPTION_FAIL_OVER] && reader->next < reader->end)
        reader->next += strcmp(*reader->next, "%") == 0;
    return request_set(reader->request, option, value ? value : "true", reader->failure);
}

/* NAME=VALUE, also with spaces around the sign or in place of it. */
static bool take_setting(struct reader *reader, char *argument)
{
    char *value = argument + strcspn(argument, "=");
    if (*value)
        *value++ = '\0';
    while (!*value && reader->next < reader->end && !is_option(*reader->next)) {
        value = *reader->next++;
        value += *value == '=';
    }
    if (reader->next < reader->end &&
        (strcmp(*reader->next, "%") == 0 || strcasecmp(*reader->next, "hz") == 0))
        reader->next++;
    char word[VALUE_BYTES] = "";
    value_word(argument, word);
    const char *name = word + (strncmp(word, "ringprof_", 9) == 0 ? 9 : 0);
    bool is_budget = strcmp(name, "budget") == 0;
    if (!is_budget && strcmp(name, "sample") != 0)
        return fail(reader->failure, "bad_request",
                    "\"%.100s\" is not a setting that can change while a process runs. Use "
                    "budget=SHARE or sample=HZ, as in budget=5%% sample=99.",
                    argument);
    return request_set(reader->request, &request_options[is_budget ? OPTION_BUDGET : OPTION_SAMPLE],
                       value, reader->failure);
}

static bool take_operand(struct reader *reader, char *argument)
{
    struct request *request = reader->request;
    const struct query *query = request->query;
    if (query->kind == QUERY_DOCTOR &&
        (request->target_count || request_target_kind(argument) != TARGET_PID))
        return fail(reader->failure, "bad_request", "`doctor` takes one pid, as in: %s",
                    query->example);
    if (query->control == LINK_SET && !request->target_count && strchr(argument, '='))
        return fail(reader->failure, "bad_request", "the target comes first, as in: %s",
                    query->example);
    if (query->kind != QUERY_CONTROL || !request->target_count)
        return request_add_target(request, argument, reader->failure);
    if (query->control == LINK_SET)
        return take_setting(reader, argument);
    if (request->pattern)
        return fail(reader->failure, "bad_request",
                    "`%s` takes one pattern. Quote it, so that the shell leaves it alone: %s",
                    query->name, query->example);
    return request_set(request, &request_options[OPTION_PATTERN], argument, reader->failure);
}

/* Whether the command that `run` is given starts here, without the -- before it. */
static bool starts_command(char *const *arguments, int at)
{
    const char *before = at ? arguments[at - 1] : "";
    bool is_value = is_option(before) && !strchr(before, '=') && (before[1] == '-' || !before[2]);
    return at && strcmp(arguments[0], "run") == 0 && !is_option(arguments[at]) && !is_value;
}

/* Takes our own switches out, and gives how many arguments are left. */
static int take_own_switches(int count, char **arguments, struct invocation *invocation)
{
    int kept = 0;
    bool options_have_ended = false;
    for (int i = 0; i < count; i++) {
        bool *wanted = options_have_ended ? NULL : own_switch(invocation, arguments[i]);
        if (wanted) {
            *wanted = true;
            continue;
        }
        arguments[kept] = arguments[i];
        options_have_ended |= strcmp(arguments[kept], "--") == 0 || starts_command(arguments, kept);
        kept++;
    }
    arguments[kept] = NULL;
    return kept;
}

bool arguments_read(int count, char **arguments, struct invocation *invocation,
                    struct failure *failure)
{
    *invocation = (struct invocation){0};
    struct reader reader = {arguments, arguments + take_own_switches(count, arguments, invocation),
                            &invocation->request, failure};
    if (reader.next < reader.end && strcmp(*reader.next, "help") == 0) {
        invocation->wants_help = true;
        reader.next++;
    }
    if (reader.next == reader.end || invocation->wants_version)
        return true;
    if (is_option(*reader.next))
        return fail(failure, "bad_request",
                    "\"%.100s\" is not a command. The command comes first; `ringprof --help` "
                    "lists them.",
                    *reader.next);
    if (!request_start(reader.request, *reader.next++, DOOR_COMMAND_LINE, failure))
        return false;
    if (invocation->wants_help)
        return true;
    for (bool options_have_ended = false; reader.next < reader.end;) {
        char *argument = *reader.next++;
        if (reader.request->query->kind == QUERY_RUN &&
            (options_have_ended || !is_option(argument))) {
            reader.request->command = reader.next - 1;
            break;
        }
        if (!options_have_ended && strcmp(argument, "--") == 0)
            options_have_ended = true;
        else if (!options_have_ended && is_option(argument) ? !take_option(&reader, argument)
                                                            : !take_operand(&reader, argument))
            return false;
    }
    return request_finish(reader.request, clock_ns(CLOCK_REALTIME), failure);
}
