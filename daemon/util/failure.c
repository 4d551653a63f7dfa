#include "util/failure.h"

#include "util/json_writer.h"

#include <stdarg.h>
#include <stdio.h>

bool fail(struct failure *failure, const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->message, sizeof failure->message, format, arguments);
    va_end(arguments);
    snprintf(failure->code, sizeof failure->code, "%s", code);
    return false;
}

bool fail_to_answer(struct failure *failure, int error)
{
    char reason[128];
    if (error == -EFBIG)
        return fail(failure, "too_large",
                    "the answer is too large. Name fewer targets, or narrow it with `match` or "
                    "`limit`.");
    return fail(failure, "failed", "cannot make the answer: %s.",
                strerror_r(-error, reason, sizeof reason));
}

int failure_put_json(struct sink *sink, void *context)
{
    const struct failure *failure = context;
    struct json json = json_start(sink);
    json_notice(&json, "error", failure->code, failure->message);
    return json_finish(&json);
}

void failure_list(char list[FAILURE_LIST_BYTES], const char *prefix, const char *name)
{
    size_t used = strlen(list);
    snprintf(list + used, FAILURE_LIST_BYTES - used, "%s%s%s", used ? ", " : "", prefix, name);
}
