#include "symbolize/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The last is for /proc/PID/root. Docker's root has the first, and not the second. */
#define READING_CAPABILITIES \
    (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH | 1U << CAP_SYS_PTRACE)

static bool keep_capabilities(uint32_t wanted)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {{0}};
    syscall(SYS_capget, &header, held);
    wanted &= held[0].permitted;
    struct __user_cap_data_struct kept[2] = {{wanted, wanted}};
    return !(held[0].permitted | held[1].permitted) || syscall(SYS_capset, &header, kept) == 0;
}

void confine_lend_capabilities(bool on)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {{0}};
    syscall(SYS_capget, &header, held);
    held[0].effective = on ? held[0].permitted : 0;
    if (held[0].permitted)
        syscall(SYS_capset, &header, held);
}

static bool allow_reading(scmp_filter_ctx filter, int call, unsigned flags_argument)
{
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
                            SCMP_CMP(flags_argument, SCMP_CMP_MASKED_EQ,
                                     O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY)) == 0;
}

/* libseccomp leaves out the calls that this architecture lacks. musl has `open` and `readv` where
 * glibc has `openat` and `read`. */
static bool filter_calls(bool may_open)
{
    /* clang-format off */
    static const int calls[] = {
        SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(pread64), SCMP_SYS(write), SCMP_SYS(lseek),
        SCMP_SYS(ftruncate), SCMP_SYS(dup), SCMP_SYS(close), SCMP_SYS(sendmsg), SCMP_SYS(recvmsg),
        SCMP_SYS(ppoll), SCMP_SYS(stat), SCMP_SYS(lstat), SCMP_SYS(fstat), SCMP_SYS(newfstatat),
        SCMP_SYS(statx), SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(getcwd), SCMP_SYS(brk),
        SCMP_SYS(mmap), SCMP_SYS(mremap), SCMP_SYS(munmap), SCMP_SYS(mprotect), SCMP_SYS(madvise),
        SCMP_SYS(futex), SCMP_SYS(clock_gettime), SCMP_SYS(getrandom), SCMP_SYS(restart_syscall),
        SCMP_SYS(exit_group), SCMP_SYS(capget), SCMP_SYS(capset),
    };
    /* clang-format on */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    bool is_whole = filter && (!may_open || (allow_reading(filter, SCMP_SYS(open), 1) &&
                                             allow_reading(filter, SCMP_SYS(openat), 2)));
    for (size_t i = 0; is_whole && i < COUNT_OF(calls); i++)
        is_whole = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0) == 0;
    /* This also sets no_new_privs. */
    is_whole = is_whole && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return is_whole;
}

bool confine(uid_t uid, gid_t gid, enum child_rights rights)
{
    bool reads_all = rights == CHILD_READS_ALL;
    prctl(PR_SET_KEEPCAPS, reads_all, 0, 0, 0);
    /* A user namespace may have no user but root. */
    bool is_user = geteuid() == uid ||
                   (setgroups(0, NULL) == 0 && setgid(gid) == 0 && setuid(uid) == 0) || reads_all;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return is_user && keep_capabilities(reads_all ? READING_CAPABILITIES : 0) &&
           prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && filter_calls(rights != CHILD_OPENS_NOTHING);
}
