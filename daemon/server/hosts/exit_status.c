#include "server/hosts/exit_status.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* From kernels that are newer than our headers may be: 6.5 for the first and 6.15 for the rest. */
#define PEER_PIDFD 77
struct pidfd_facts {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};
#define GET_PIDFD_FACTS _IOWR(0xff, 11, struct pidfd_facts)
#define FACTS_OF_EXIT 8

/* Fields of /proc/PID/stat, and the flag of a task that is on its way out. */
#define STAT_STATE 3
#define STAT_FLAGS 9
#define STAT_WAIT_STATUS 52
#define TASK_IS_EXITING 4

int fate_watch(int socket, pid_t pid)
{
    int watch = -1;
    socklen_t bytes = sizeof watch;
    if (getsockopt(socket, SOL_SOCKET, PEER_PIDFD, &watch, &bytes) == 0)
        return watch;
    return pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}

bool fate_is_over(int watch, pid_t pid)
{
    if (watch >= 0)
        return poll(&(struct pollfd){watch, POLLIN}, 1, 0) == 1;
    return pid && kill(pid, 0) != 0 && errno == ESRCH;
}

static struct fate from_wait_status(int status)
{
    return WIFSIGNALED(status) ? (struct fate){FATE_KILLED, WTERMSIG(status)}
                               : (struct fate){FATE_EXITED};
}

static uint64_t stat_field(const char *after_name, int field)
{
    for (int at = STAT_STATE; at < field && after_name; at++)
        after_name = strchr(after_name + 1, ' ');
    return after_name ? strtoull(after_name, NULL, 10) : 0;
}

/* This works until the parent has waited for the process. */
static struct fate from_proc(pid_t pid)
{
    char path[64], line[2048];
    snprintf(path, sizeof path, "/proc/%ld/stat", (long)pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, line, sizeof line - 1);
    if (fd >= 0)
        close(fd);
    line[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(line, ')');
    if (!name_end || !name_end[1])
        return (struct fate){FATE_UNKNOWN};
    if (!(stat_field(name_end + 1, STAT_FLAGS) & TASK_IS_EXITING))
        return (struct fate){FATE_RUNS_ON};

    /* The status reads as 0 to those who may not trace the process. */
    int status = (int)stat_field(name_end + 1, STAT_WAIT_STATUS);
    snprintf(path, sizeof path, "/proc/%ld/ns/user", (long)pid);
    if (!status && readlink(path, line, sizeof line) < 0)
        return (struct fate){FATE_UNKNOWN};
    return from_wait_status(status);
}

struct fate fate_of(int watch, pid_t pid)
{
    struct fate fate = from_proc(pid);
    struct pidfd_facts facts = {.mask = FACTS_OF_EXIT};
    if (watch >= 0 && ioctl(watch, GET_PIDFD_FACTS, &facts) == 0 && facts.mask & FACTS_OF_EXIT)
        return from_wait_status(facts.wait_status);
    /* Its pid has been given to another. */
    if (fate.kind == FATE_RUNS_ON && fate_is_over(watch, pid))
        fate.kind = FATE_UNKNOWN;
    return fate;
}
