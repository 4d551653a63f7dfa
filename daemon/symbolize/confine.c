#include "symbolize/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW_CALL(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), ALLOW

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

static bool filter_calls(bool may_open)
{
    /* clang-format off */
    struct sock_filter steps[] = {
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0), REFUSE, LOAD(nr),
        ALLOW_CALL(read), ALLOW_CALL(pread64), ALLOW_CALL(write), ALLOW_CALL(lseek),
        ALLOW_CALL(ftruncate), ALLOW_CALL(dup), ALLOW_CALL(close), ALLOW_CALL(sendmsg),
        ALLOW_CALL(recvmsg), ALLOW_CALL(ppoll), ALLOW_CALL(fstat), ALLOW_CALL(newfstatat),
        ALLOW_CALL(statx), ALLOW_CALL(readlinkat), ALLOW_CALL(getcwd), ALLOW_CALL(brk),
        ALLOW_CALL(mmap), ALLOW_CALL(mremap), ALLOW_CALL(munmap), ALLOW_CALL(mprotect),
        ALLOW_CALL(madvise), ALLOW_CALL(futex), ALLOW_CALL(clock_gettime), ALLOW_CALL(getrandom),
        ALLOW_CALL(restart_syscall), ALLOW_CALL(exit_group),
#ifdef SYS_readlink
        ALLOW_CALL(readlink), ALLOW_CALL(stat), ALLOW_CALL(lstat),
#endif
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, may_open, 0), REFUSE, LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0, 1), REFUSE,
        ALLOW,
    };
    /* clang-format on */
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){COUNT_OF(steps), steps}) == 0;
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
           prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           filter_calls(rights != CHILD_OPENS_NOTHING);
}
