/* The public calls that go through the life cycle's lock. */
#include "runtime/api/functions.h"
#include "runtime/api/lifecycle.h"
#include "runtime/collector/collector.h"
#include "runtime/process/settings.h"

#include <ringprof/ringprof.h>

static int write_snapshot(struct dump dump, const void *path)
{
    return dump_snapshot(dump, path);
}

int ringprof_dump(const char *path)
{
    struct lifecycle_guard guard = lifecycle_lock();
    int error = collector_run(write_snapshot, path);
    lifecycle_unlock(guard);
    return error;
}

int ringprof_set(const char *setting, const char *value)
{
    if (!setting || !value)
        return -EINVAL;
    struct lifecycle_guard guard = lifecycle_lock();
    int error = lifecycle_set(setting, value);
    if (!error && (strcmp(settings_find(setting), "functions") == 0 ||
                   strcmp(settings_find(setting), "enabled") == 0))
        functions_apply_rules(settings_find(setting)[0] == 'f');
    lifecycle_unlock(guard);
    return error;
}

int ringprof_start(void)
{
    struct lifecycle_guard guard = lifecycle_lock();
    int error = lifecycle_start();
    if (!error)
        functions_apply_rules(false);
    lifecycle_unlock(guard);
    return error;
}

void ringprof_stop(void)
{
    struct lifecycle_guard guard = lifecycle_lock();
    lifecycle_stop();
    lifecycle_unlock(guard);
}
