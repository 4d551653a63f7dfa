/* The public calls that go through the life cycle's lock. */
#include "runtime/api/lifecycle.h"
#include "runtime/collector/collector.h"

#include <ringprof/ringprof.h>

#include <errno.h>

static int write_snapshot(struct dump dump, const void *path)
{
    return dump_snapshot(dump, path);
}

int ringprof_dump(const char *path)
{
    struct life_guard guard = life_lock();
    int error = collector_run(write_snapshot, path);
    life_unlock(guard);
    return error;
}

int ringprof_set(const char *setting, const char *value)
{
    if (!setting || !value)
        return -EINVAL;
    struct life_guard guard = life_lock();
    int error = life_set(setting, value);
    life_unlock(guard);
    return error;
}

int ringprof_start(void)
{
    struct life_guard guard = life_lock();
    int error = life_start();
    life_unlock(guard);
    return error;
}

void ringprof_stop(void)
{
    struct life_guard guard = life_lock();
    life_stop();
    life_unlock(guard);
}
