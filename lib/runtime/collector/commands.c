#include "runtime/collector/commands.h"

#include "runtime/budget/name_filter.h"
#include "runtime/collector/apply_settings.h"
#include "runtime/collector/daemon_connection.h"
#include "runtime/instrument/function_switch.h"
#include "runtime/process/settings.h"

#include <unistd.h>

static int64_t change_settings(struct protocol_message question, struct segment *segment)
{
    bool starts_sampling = false, starts_heap = false;
    int error = 0;
    for (char *rest = question.text, *name; !error && (name = strsep(&rest, "\n")) && *name;) {
        char *value = strchr(name, '=');
        if (value)
            *value++ = '\0';
        error = value ? settings_set(name, value, SOURCE_OPERATOR) : -EINVAL;
        starts_sampling |= strcmp(name, "sample") == 0 && settings.sample_hz;
        starts_heap |= strcmp(name, "heap") == 0 && settings.heap_bytes;
    }
    apply_settings(segment);
    apply_sampling(segment, clock_ns(CLOCK_MONOTONIC));
    if (!error && starts_heap && segment->header->info.heap_hooks != HEAP_HOOKS_IN_EFFECT)
        return segment->header->info.heap_hooks == HEAP_HOOKS_MISSING ? -ELIBACC : -ELIBBAD;
    return starts_sampling && segment->header->info.sampler == SAMPLER_REFUSED ? -EACCES : error;
}

static int64_t switch_names(const char *pattern, int chosen, bool on, struct segment *segment)
{
    int64_t functions = functions_switch(segment, pattern, chosen, on);
    apply_sampling(segment, clock_ns(CLOCK_MONOTONIC));
    int64_t scopes =
        functions < 0 ? functions : name_filter_add(pattern, !on, &segment->header->info);
    return scopes < 0 ? scopes : scopes + functions;
}

void commands_answer(const struct protocol_message *untrusted_question, int file, struct dump dump)
{
    uint32_t type = untrusted_question->type;
    int64_t value = -ENOSYS;
    int fd = -1;
    /* The daemon needs their symbols as soon as it has the list. */
    if (type == PROTOCOL_FUNCTIONS && functions_exist())
        daemon_connection_send_function_modules(dump.segment);
    if (type == PROTOCOL_SNAPSHOT || type == PROTOCOL_TOTALS || type == PROTOCOL_INFO ||
        (type == PROTOCOL_FUNCTIONS && functions_exist())) {
        fd = dump_to_memory(dump, type, strcmp(untrusted_question->text, PROTOCOL_STACKS) == 0);
        value = fd < 0 ? fd : 0;
    } else if (type == PROTOCOL_ENABLE || type == PROTOCOL_DISABLE) {
        value = switch_names(untrusted_question->text, file, type == PROTOCOL_ENABLE, dump.segment);
    } else if (type == PROTOCOL_MODULE) {
        daemon_connection_send_module(dump.segment, untrusted_question->text);
    } else if (type == PROTOCOL_SET) {
        value = change_settings(*untrusted_question, dump.segment);
    }
    if (file >= 0)
        close(file);
    daemon_connection_answer(untrusted_question, value, fd);
}
