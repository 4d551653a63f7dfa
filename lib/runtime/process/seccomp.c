#include "runtime/process/seccomp.h"

#include "runtime/process/os.h"
#include "runtime/process/settings.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PERF_CLOEXEC 8UL

/* Shared with the child. */
struct progress {
    uint32_t need;
    bool has_begun;
};

/* The child of a fork has the same filters. */
static uint32_t tried_filters, deadly;

/* Before Linux 5.9 the kernel tells only whether there are any. */
static uint32_t count_filters(uint32_t tid)
{
    uint64_t count = proc_thread_status(tid, "Seccomp_filters", 10, FILTERS_UNKNOWN);
    if (count == FILTERS_UNKNOWN)
        count = proc_thread_status(tid, "Seccomp", 10, FILTERS_UNKNOWN);
    return (uint32_t)count;
}

/* Only the numbers among the arguments matter, since a filter cannot follow a pointer. */
__attribute__((no_sanitize("address", "thread"))) static void attempt(uint32_t need, void *page)
{
    long tid = syscall(SYS_gettid);
    if (need == SECCOMP_WAIT) {
        syscall(SYS_wait4, tid, NULL, __WCLONE, NULL);
    } else if (need == SECCOMP_TIMERS) {
        syscall(SYS_timer_create, (clockid_t)(~(uint32_t)tid << 3 | 6), NULL, NULL);
        syscall(SYS_timer_settime, 0, 0, NULL, NULL);
        syscall(SYS_timer_delete, 0);
    } else if (need == SECCOMP_PEEK) {
        syscall(SYS_process_vm_readv, tid, NULL, 1UL, NULL, 1UL, 0UL);
        syscall(SYS_pread64, -1, NULL, 0UL, 0UL);
    } else if (need == SECCOMP_PATCH) {
        syscall(SYS_pread64, -1, NULL, 0UL, 0UL);
        syscall(SYS_mprotect, page, 0UL, PROT_READ | PROT_WRITE | PROT_EXEC);
        syscall(SYS_mprotect, page, 0UL, PROT_READ | PROT_EXEC);
    } else if (need == SECCOMP_SCHEDULE) {
        syscall(SYS_sched_setscheduler, tid, SCHED_OTHER, NULL);
    } else if (need == SECCOMP_CREDENTIALS) {
        syscall(SYS_setgroups, 0, NULL);
        syscall(SYS_setresgid, -1, -1, -1);
        syscall(SYS_setresuid, -1, -1, -1);
        syscall(SYS_capset, NULL, NULL);
    } else {
        syscall(SYS_prlimit64, 0, RLIMIT_MEMLOCK, NULL, NULL);
        syscall(SYS_bind, -1, NULL, 0);
        syscall(SYS_getsockname, -1, NULL, NULL);
        syscall(SYS_perf_event_open, NULL, tid, -1, -1, PERF_CLOEXEC);
    }
}

/* Leaves `need` at the need that killed the child, or past the last. The child has memory of its
 * own, so that it can forbid a core dump, and its end sends no signal and shows to no plain wait.
 */
__attribute__((no_sanitize("address", "thread"))) static long
run_child(volatile struct progress *at)
{
    long child = syscall(SYS_clone, (unsigned long)CLONE_VFORK, 0UL, 0UL, 0UL, 0UL);
    if (child)
        return child;
    syscall(SYS_prctl, PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL);
    for (at->has_begun = true; at->need < SECCOMP_NEEDS; at->need = at->need + 1)
        attempt(at->need, (void *)at);
    return syscall(SYS_exit, 0);
}

/* False if it has to be held again, for want of memory or of a process. */
static bool hold_trial(uint32_t *found)
{
    volatile struct progress *at =
        mmap(NULL, sizeof *at, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long child = 1;
    if (at == MAP_FAILED)
        return false;
    for (; at->need < SECCOMP_NEEDS && (child = run_child(at)) > 0; at->need = at->need + 1) {
        *found |= at->has_begun ? UINT32_C(1) << at->need : UINT32_MAX;
        if (!(*found & 1 << SECCOMP_WAIT))
            syscall(SYS_wait4, child, NULL, __WCLONE, NULL);
        if (!at->has_begun)
            break;
    }
    /* A filter that refuses the fork with an error is taken to refuse the rest in the same way. */
    bool is_over = child > 0 || (errno != EAGAIN && errno != ENOMEM);
    munmap((void *)at, sizeof *at);
    return is_over;
}

bool seccomp_allows(enum seccomp_need need)
{
    uint32_t filters = count_filters(os_tid()), tried = load_relaxed(&tried_filters), found = 0;
    if (filters == FILTERS_UNKNOWN)
        filters = tried ? tried : prctl(PR_GET_SECCOMP) > 0;
    if (filters == tried)
        return seccomp_last_allowed(need);
    if (settings.tries_filters && !hold_trial(&found)) {
        /* It must still be possible to switch off functions that get too hot. */
        store_relaxed(&deadly, load_relaxed(&deadly) | ~(UINT32_C(1) << SECCOMP_PATCH));
        return false;
    }
    store_relaxed(&deadly, found);
    store_relaxed(&tried_filters, filters);
    return seccomp_last_allowed(need);
}

bool seccomp_last_allowed(enum seccomp_need need)
{
    return !(load_relaxed(&deadly) >> need & 1);
}

uint32_t seccomp_count(uint32_t tid)
{
    return tid == os_tid() && prctl(PR_GET_SECCOMP) == 0 ? 0 : count_filters(tid);
}

bool seccomp_covers(uint32_t tid)
{
    return count_filters(tid) <= load_relaxed(&tried_filters);
}
