/* The kernel lets only a process with one thread enter some namespaces. So if it refuses, the
 * collector steps aside for a second try, and is then started inside. */
#include "runtime/api/lifecycle.h"
#include "runtime/interpose/interpose.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static int call_alone(long number, int first, int second)
{
    struct lifecycle_guard guard;
    int saved = errno;
    long result = syscall(number, first, second);
    if (result == 0 || (errno != EINVAL && errno != EUSERS) || !lifecycle_step_aside(&guard))
        return (int)result;
    errno = saved;
    result = syscall(number, first, second);
    lifecycle_come_back(guard);
    return (int)result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
INTERPOSED int unshare(int flags)
{
    return call_alone(SYS_unshare, flags, 0);
}

INTERPOSED int setns(int fd, int type)
{
    return call_alone(SYS_setns, fd, type);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
