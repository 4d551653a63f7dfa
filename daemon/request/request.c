#include "request/request.h"

#include "core/util/glob.h"

#define SPACES " \t\r\n"
#define DIGITS "0123456789"

static bool has_name_prefix(const char *target)
{
    return strncmp(target, TARGET_NAME_PREFIX, strlen(TARGET_NAME_PREFIX)) == 0;
}

const char *request_target_name(const char *target)
{
    return target + (has_name_prefix(target) ? strlen(TARGET_NAME_PREFIX) : 0);
}

enum target_kind request_target_kind(const char *target)
{
    if (has_name_prefix(target))
        return TARGET_NAME;
    size_t length = strlen(target), suffix = strlen(".ringprof");
    if (strchr(target, '/') ||
        (length >= suffix && strcmp(target + length - suffix, ".ringprof") == 0))
        return TARGET_FILE;
    return strspn(target, DIGITS) == length ? TARGET_PID : TARGET_NAME;
}

bool request_target_names(const char *target, uint64_t pid, const char *name)
{
    if (request_target_kind(target) == TARGET_PID)
        return pid && strtoull(target, NULL, 10) == pid;
    return strcmp(target, name) == 0 || strcmp(request_target_name(target), name) == 0;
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

bool request_matches(const struct request *request, const char *text, size_t length)
{
    return !request->match || glob_matches(request->match, text, length);
}
