/* The kernel lets only a process with one thread enter some namespaces. So if it refuses, the
 * collector steps aside for a second try, and is then started inside. */
#include "runtime/api/lifecycle.h"
#include "runtime/interpose/interpose.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static int unshare_by_kernel(int flags)
{
    return (int)syscall(SYS_unshare, flags);
}

static int setns_by_kernel(int fd, int type)
{
    return (int)syscall(SYS_setns, fd, type);
}

/* The next definition may be that of a second copy of the library, with a collector of its own. */
NEXT(unshare, unshare_by_kernel)
NEXT(setns, setns_by_kernel)

/* After a call that failed. If it gives true, errno is as before that call. */
static bool step_aside(struct lifecycle_guard *guard, int errno_before)
{
    if ((errno != EINVAL && errno != EUSERS) || !lifecycle_step_aside(guard))
        return false;
    errno = errno_before;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
INTERPOSED int unshare(int flags)
{
    struct lifecycle_guard guard;
    int saved = errno, result = next_unshare()(flags);
    if (result != 0 && step_aside(&guard, saved)) {
        result = next_unshare()(flags);
        lifecycle_come_back(guard);
    }
    return result;
}

INTERPOSED int setns(int fd, int type)
{
    struct lifecycle_guard guard;
    int saved = errno, result = next_setns()(fd, type);
    if (result != 0 && step_aside(&guard, saved)) {
        result = next_setns()(fd, type);
        lifecycle_come_back(guard);
    }
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
