/* Hosts that lock their memory, enter namespaces, give up rights, or do nothing at all. */
#include "filter.h"
#include "host.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define CAPABILITIES_VERSION 0x20080522
#define CAPABILITY_SET_GID 6

static long status_kib(const char *name)
{
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        kib = strncmp(line, name, strlen(name)) == 0 ? strtol(line + strlen(name), NULL, 10) : kib;
    CHECK(status && fclose(status) == 0);
    return kib;
}

/* KIB: maps that much, and then locks all. Says the errno, and how many KiB it has locked; and
 * the same after it has mapped as much again, with a profiler that has become busier. */
SCENARIO(lock_within_limit)
{
    size_t bytes = (size_t)number_argument(0) * 1024;
    call("work", 1000);
    CHECK(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
          MAP_FAILED);
    int error = mlockall(MCL_CURRENT | MCL_FUTURE) == 0 ? 0 : errno;
    say("%d %ld", error, status_kib("VmLck:"));
    ringprof_set("sample", "99");
    call("work", 100000);
    error =
        mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? errno : 0;
    say("%d %ld", error, status_kib("VmLck:"));
}

static void *rest(void *unused)
{
    pause();
    return unused;
}

/* Has many small threads, and a table with flags as a database's. Says how many KiB are resident,
 * and how many locked. */
SCENARIO(lock_everything)
{
    size_t bytes = 16 << 20;
    pthread_attr_t small;
    pthread_t thread;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 1 << 17) == 0);
    for (int i = 0; i < 50; i++)
        CHECK(pthread_create(&thread, &small, rest, NULL) == 0);
    void *table = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(table != MAP_FAILED && madvise(table, bytes, MADV_RANDOM) == 0);
    madvise(table, bytes, MADV_NOHUGEPAGE);
    checkpoint();
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    CHECK(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
          MAP_FAILED);
    say("%ld %ld", status_kib("VmHWM:"), status_kib("VmLck:"));
}

/* Says how many KiB of addresses it has. */
SCENARIO(count_addresses)
{
    call("work", 1000);
    say("%ld", status_kib("VmSize:"));
}

SCENARIO(leave_mounts)
{
    RINGPROF_SCOPE("outer");
    CHECK(unshare(CLONE_NEWNS | CLONE_NEWNET) == 0);
}

SCENARIO(fork_into_namespaces)
{
    CHECK(unshare(CLONE_NEWPID) == 0 && unshare(CLONE_NEWUSER) == 0);
    pid_t child = fork();
    if (!child) {
        say("%ld", status_kib("Threads:"));
        _exit(0);
    }
    reap(child);
}

SCENARIO(forbid_threads_and_unshare)
{
    CHECK(filter_install("fork clone3", 0) && unshare(CLONE_NEWUSER) == 0);
    call("work", 1);
}

SCENARIO(enter_namespaces)
{
    call("work", 1);
    errno = EDOM;
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && errno == EDOM);
    call("work", 1);
    CHECK(setns(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), CLONE_NEWNS) == 0);
    CHECK(unshare(-1) != 0 && errno == EINVAL);
    call("work", 1);
}

static void keep_capabilities(uint32_t kept)
{
    CHECK(syscall(SYS_capset, (uint32_t[]){CAPABILITIES_VERSION, 0}, (uint32_t[6]){kept, kept}) ==
          0);
}

/* ID: as setpriv, changes its groups last, by a capability that it has kept. */
SCENARIO(change_groups_last)
{
    uid_t id = (uid_t)number_argument(0);
    call("work", 1);
    CHECK(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 && setresuid(id, id, id) == 0);
    keep_capabilities(1 << CAPABILITY_SET_GID);
    CHECK(setresgid(id, id, id) == 0 && setgroups(0, NULL) == 0);
    keep_capabilities(0);
    CHECK(setgid(0) != 0 && errno == EPERM);
    call("work", 1);
}

/* ID: with the kernel's own calls, which are for one thread. With 0 it gives up only capabilities.
 */
SCENARIO(drop_rights_alone)
{
    long id = number_argument(0);
    if (id)
        CHECK(syscall(SYS_setresgid, id, id, id) == 0 && syscall(SYS_setresuid, id, id, id) == 0);
    else
        keep_capabilities(0);
    checkpoint();
}

/* The same, to a real and another effective user; then libc has all threads use the second. */
SCENARIO(keep_two_users)
{
    CHECK(syscall(SYS_setresgid, 61003, 61004, 61004) == 0 &&
          syscall(SYS_setresuid, 61001, 61002, 61002) == 0);
    checkpoint();
    CHECK(setegid(61004) == 0 && seteuid(61002) == 0);
}

static void do_nothing(int number)
{
    (void)number;
}

/* As a script's interpreter, which can put back only the handlers that it knows. */
SCENARIO(borrow_signal)
{
    CHECK(signal(SIGUSR2, do_nothing) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == do_nothing);
    checkpoint();
}

/* Says whether calls would be restarted. */
SCENARIO(interrupt_calls)
{
    static const int numbers[] = {SIGUSR2, SIGBUS};
    for (int i = 0; i < 2; i++) {
        struct sigaction action;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
        CHECK(siginterrupt(numbers[i], 1) == 0);
#pragma GCC diagnostic pop
        CHECK(signal(numbers[i], do_nothing) == SIG_DFL &&
              sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler == do_nothing);
        say("%d", !!(action.sa_flags & SA_RESTART));
    }
}

/* Blocks all signals. After each checkpoint it says who has sent SIGSTKFLT, or 0. */
SCENARIO(collect_signals)
{
    sigset_t all;
    CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
    while (checkpoint()) {
        siginfo_t information;
        say("%d", sigtimedwait(&all, &information, &(struct timespec){5, 0}) == SIGSTKFLT
                      ? information.si_pid
                      : 0);
    }
}

static NOT_INLINED void *compute(void *unused)
{
    spin_ns(300000000);
    __asm__ volatile("");
    return unused;
}

/* Stands still at each checkpoint, and between them computes: on this thread, then on a new one. */
SCENARIO(bursts)
{
    for (int turn = 0; checkpoint(); turn++) {
        struct timespec before, after;
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &before);
        if (turn % 2)
            pthread_join(spawn(compute, NULL), NULL);
        else
            compute(NULL);
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &after);
        say("%ld", (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec);
    }
}
