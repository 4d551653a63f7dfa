#include "runtime/process/credentials.h"

#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"

#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's, since musl's headers come without them. */
#define CAPABILITIES_VERSION 0x20080522
struct capabilities {
    struct {
        uint32_t effective, permitted, inheritable;
    } halves[2];
};

static long call(long number, uint32_t tid, struct capabilities *capabilities)
{
    return syscall(number, (uint32_t[]){CAPABILITIES_VERSION, tid}, capabilities);
}

bool credentials_differ(uint32_t tid)
{
    int saved = errno;
    struct capabilities own, other;
    bool differ = call(SYS_capget, 0, &own) == 0 && call(SYS_capget, tid, &other) == 0 &&
                  memcmp(&own, &other, sizeof own) != 0;
    errno = saved;
    return differ;
}

/* The calls are the kernel's own, since libc's would be for every thread. */
void credentials_follow_main_thread(void)
{
    static uint64_t last_seen = UINT64_MAX;
    uint32_t main = (uint32_t)getpid();
    uint64_t kept = proc_thread_status(main, "CapPrm", 16, last_seen);
    uint64_t own = kept == last_seen ? kept : proc_thread_status(0, "CapPrm", 16, 0);
    last_seen = kept;
    kept &= own;
    if (kept == own || !seccomp_allows(SECCOMP_CREDENTIALS))
        return;
    uint64_t uid = proc_thread_status(main, "Uid", 10, UINT32_MAX),
             gid = proc_thread_status(main, "Gid", 10, UINT32_MAX);
    if (uid != proc_thread_status(0, "Uid", 10, uid)) {
        syscall(SYS_setgroups, 0, NULL);
        syscall(SYS_setresgid, gid, gid, gid);
        syscall(SYS_setresuid, uid, uid, uid);
    }
    uint32_t low = (uint32_t)kept, high = (uint32_t)(kept >> 32);
    call(SYS_capset, 0, &(struct capabilities){{{low, low}, {high, high}}});
}
