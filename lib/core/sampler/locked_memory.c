#include "core/sampler/locked_memory.h"

#include "core/util/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SHARE_PART 3
#define CAPABILITY_TO_LOCK 14
#define NAME "ringprof-locked-"
/* Out of the way of a host whose descriptors are ours too. */
#define LOWEST_FD 900

static uint64_t find_unit_bytes(void)
{
    char text[PATH_BYTES];
    struct rlimit limit;
    /* The list ends with the highest number, as in "0-7". */
    const char *last = proc_read_text("/sys/devices/system/cpu/online", text, sizeof text)
                           ? strrchr(text, '-')
                           : "-1023";
    uint64_t charged_bytes = (last ? strtoull(last + 1, NULL, 10) + 1 : 1) * KIB;
    charged_bytes *= proc_read_text("/proc/sys/kernel/perf_event_mlock_kb", text, sizeof text)
                         ? strtoull(text, NULL, 10)
                         : KIB;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || charged_bytes <= limit.rlim_cur / SHARE_PART ||
        proc_thread_status(0, "CapEff", 16, 0) >> CAPABILITY_TO_LOCK & 1)
        return 0;
    /* The limit of 64 KiB that older systems have leaves nothing that is worth keeping. */
    return limit.rlim_cur < MIB ? 0 : limit.rlim_cur / SHARE_PART / LOCKED_MOST_UNITS;
}

bool locked_memory_is_shared(void)
{
    return find_unit_bytes();
}

/* Gives a socket that has one of the first `units`, or -1. */
static int take_unit(uid_t uid, uint32_t units)
{
    int low = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    for (uint32_t unit = 0; low >= 0 && unit < units; unit++) {
        struct sockaddr_un address = {AF_UNIX};
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, NAME "%u-%u", uid, unit);
        if (bind(low, (struct sockaddr *)&address, sizeof address) != 0)
            continue;
        int high = fcntl(low, F_DUPFD_CLOEXEC, LOWEST_FD);
        if (high >= 0)
            close(low);
        return high >= 0 ? high : low;
    }
    if (low >= 0)
        close(low);
    return -1;
}

bool locked_memory_take(struct locked_memory *memory, uint64_t bytes, uint32_t thirds)
{
    if (!memory->used_bytes || memory->uid != geteuid()) {
        memory->uid = geteuid();
        memory->unit_bytes = find_unit_bytes();
    }
    uint32_t units = LOCKED_MOST_UNITS * thirds / 3;
    memory->used_bytes += bytes;
    while (memory->unit_bytes && memory->used_bytes > memory->unit_count * memory->unit_bytes) {
        int unit =
            memory->used_bytes <= units * memory->unit_bytes ? take_unit(memory->uid, units) : -1;
        if (unit < 0) {
            locked_memory_give_back(memory, bytes);
            return false;
        }
        memory->sockets[memory->unit_count++] = unit;
    }
    return true;
}

/* A host may have closed the number and used it again, and the child of a fork has other files. */
void locked_memory_give_back(struct locked_memory *memory, uint64_t bytes)
{
    memory->used_bytes -= bytes;
    while (memory->unit_count &&
           memory->used_bytes <= (memory->unit_count - 1) * memory->unit_bytes) {
        struct sockaddr_un address = {0};
        int unit = memory->sockets[--memory->unit_count];
        if (getsockname(unit, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
            strncmp(address.sun_path + 1, NAME, strlen(NAME)) == 0)
            close(unit);
    }
}
