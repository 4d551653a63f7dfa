#include "runtime/process/credentials.h"

#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"

#include <stdlib.h>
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

/* Real, effective and saved. */
struct ids {
    long users[3], groups[3];
};

static bool take_ids(char *line, void *context)
{
    struct ids *ids = context;
    long *three = strncmp(line, "Uid:", 4) == 0   ? ids->users
                  : strncmp(line, "Gid:", 4) == 0 ? ids->groups
                                                  : NULL;
    char *at = line + 4;
    for (int i = 0; three && i < 3; i++)
        three[i] = strtol(at, &at, 10);
    return three != ids->groups;
}

/* What cannot be read is -1, which changes nothing. */
static struct ids read_ids(const char *status_path)
{
    struct ids ids = {{-1, -1, -1}, {-1, -1, -1}};
    proc_each_line(status_path, take_ids, &ids);
    return ids;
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
    struct ids ids = read_ids("/proc/self/status"), own_ids = read_ids("/proc/thread-self/status");
    if (memcmp(&ids, &own_ids, sizeof ids) != 0) {
        syscall(SYS_setgroups, 0, NULL);
        syscall(SYS_setresgid, ids.groups[0], ids.groups[1], ids.groups[2]);
        syscall(SYS_setresuid, ids.users[0], ids.users[1], ids.users[2]);
    }
    uint32_t low = (uint32_t)kept, high = (uint32_t)(kept >> 32);
    call(SYS_capset, 0, &(struct capabilities){{{low, low}, {high, high}}});
}
