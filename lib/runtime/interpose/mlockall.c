/* The kernel holds all of a process's mappings against its limit on locked memory, however little
 * of them is in use. So ours are left out: unlocked again, or passed over if they are in the way.
 */
#include "core/util/proc.h"
#include "runtime/interpose/interpose.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOCK_ALL_ON_FAULT 4
#define LOCK_ON_FAULT 1

struct walk {
    enum { UNLOCK_OURS, FILL_HOSTS, COUNT_HOSTS, LOCK_HOSTS } step;
    int flags;
    uint64_t start, end, hosts_bytes;
    bool is_named_as_ours, is_anonymous;
    bool shows_no_huge_pages, shows_no_reserve; /* the kernel keeps those flags */
};

/* See pages_map. */
static bool has_our_mark(const struct walk *walk, const char *flags)
{
    return walk->is_anonymous && strstr(flags, " sr") &&
           (strstr(flags, " nh") || !walk->shows_no_huge_pages) &&
           (strstr(flags, " nr") || !walk->shows_no_reserve);
}

/* Each mapping has a line as in `maps`, then lines that begin with a capital, and its flags last.
 */
static bool take_line(char *line, void *context)
{
    struct walk *walk = context;
    if (line[0] < 'A' || line[0] > 'Z') {
        walk->start = strtoull(line, &line, 16);
        walk->end = strtoull(line + 1, NULL, 16);
        walk->is_named_as_ours = strstr(line, "/memfd:ringprof ") || strstr(line, ":[perf_event]");
        walk->is_anonymous = !strpbrk(line, "/[");
    }
    if (strncmp(line, "VmFlags:", strlen("VmFlags:")) != 0)
        return true;
    bool is_ours = walk->is_named_as_ours || has_our_mark(walk, line);
    uint64_t bytes = walk->end - walk->start;
    walk->hosts_bytes += is_ours ? 0 : bytes;
    if (is_ours && walk->step == UNLOCK_OURS)
        syscall(SYS_munlock, walk->start, bytes);
    else if (!is_ours && walk->step == LOCK_HOSTS && walk->flags & LOCK_ALL_ON_FAULT)
        syscall(SYS_mlock2, walk->start, bytes, LOCK_ON_FAULT);
    /* A sanitizer's mlockall locks nothing, and then its terabytes must not be made resident. */
    else if (!is_ours &&
             (walk->step == LOCK_HOSTS || (walk->step == FILL_HOSTS && strstr(line, " lo"))))
        syscall(SYS_mlock, walk->start, bytes);
    return true;
}

/* Gives the size of the host's mappings, or 0 if that is not known. */
static uint64_t walk_mappings(struct walk walk)
{
    int cancel_state;
    char overcommit[8];
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    walk.shows_no_huge_pages = madvise(NULL, 0, MADV_NOHUGEPAGE) == 0;
    walk.shows_no_reserve =
        !proc_read_text("/proc/sys/vm/overcommit_memory", overcommit, sizeof overcommit) ||
        overcommit[0] != '2';
    proc_each_line("/proc/thread-self/smaps", take_line, &walk);
    pthread_setcancelstate(cancel_state, NULL);
    return walk.hosts_bytes;
}

static int by_kernel(int flags)
{
    return (int)syscall(SYS_mlockall, flags);
}

NEXT(mlockall, by_kernel)

static int lock_hosts_part(int flags)
{
    struct rlimit limit;
    uint64_t bytes = walk_mappings((struct walk){COUNT_HOSTS});
    if (!bytes || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || bytes > limit.rlim_cur)
        return -ENOMEM;
    /* First, so that what other threads map meanwhile is locked too. */
    if (flags & MCL_FUTURE && by_kernel(flags & ~MCL_CURRENT) != 0)
        return -errno;
    walk_mappings((struct walk){LOCK_HOSTS, flags});
    return 0;
}

static int pass_on(int flags)
{
    return next_mlockall()(flags) == 0 ? 0 : -errno;
}

/* Locks on fault at first, or all of our mappings would be made resident. */
static int lock_current(int flags)
{
    int error = pass_on(flags | LOCK_ALL_ON_FAULT);
    if (error == -ENOMEM)
        return lock_hosts_part(flags);
    if (error || !walk_mappings((struct walk){UNLOCK_OURS}))
        return pass_on(flags);
    if (flags & LOCK_ALL_ON_FAULT)
        return 0;
    error = flags & MCL_FUTURE ? pass_on(MCL_FUTURE) : 0;
    return error || !walk_mappings((struct walk){FILL_HOSTS}) ? pass_on(flags) : 0;
}

INTERPOSED int mlockall(int flags) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    int saved = errno, error = flags & MCL_CURRENT ? lock_current(flags) : pass_on(flags);
    errno = error ? -error : saved;
    return error ? -1 : 0;
}
