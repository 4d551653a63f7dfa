/* The kernel lets only a process with one thread enter some namespaces. So if it refuses, the
 * collector steps aside for a second try, and is then started inside. */
#include "runtime/api/lifecycle.h"
#include "runtime/collector/collector.h"
#include "runtime/interpose/interpose.h"
#include "runtime/process/os.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Those that the calling thread enters by itself, and at once. */
#define THREAD_NAMESPACES \
    (CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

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

static bool look_for_other(uint32_t tid, void *has_found)
{
    char name[PROC_NAME_BYTES];
    return !(*(bool *)has_found = tid != os_tid() && proc_thread_state(0, tid, name) != 0);
}

/* A host with one thread has moved as a whole, so the collector must not keep the old namespaces
 * and their mounts alive. */
static void follow_only_thread(void)
{
    struct lifecycle_guard guard;
    int saved = errno, cancel_state;
    bool has_other = false;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (collector_tid() && proc_each_thread(0, look_for_other, &has_other) && !has_other &&
        lifecycle_step_aside(&guard))
        lifecycle_come_back(guard);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
INTERPOSED int unshare(int flags)
{
    struct lifecycle_guard guard;
    int saved = errno, result = next_unshare()(flags);
    if (result == 0 && flags & THREAD_NAMESPACES) {
        follow_only_thread();
    } else if (result != 0 && step_aside(&guard, saved)) {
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
