#include "ingest/exit_status.h"

#include "core/util/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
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
#define STAT_THREADS 20
#define STAT_START_TICKS 22
#define STAT_WAIT_STATUS 52
#define TASK_IS_EXITING 4
#define STAT_BYTES 2048

/* For small steps of the wall clock. */
#define START_SLACK_MS 5000

int exit_status_open(int socket, pid_t pid)
{
    int pidfd = -1;
    socklen_t bytes = sizeof pidfd;
    if (getsockopt(socket, SOL_SOCKET, PEER_PIDFD, &pidfd, &bytes) == 0)
        return pidfd;
    return pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}

bool exit_status_is_over(int pidfd, pid_t pid)
{
    if (pidfd >= 0)
        return poll(&(struct pollfd){pidfd, POLLIN}, 1, 0) == 1;
    return pid && kill(pid, 0) != 0 && errno == ESRCH;
}

struct exit_status exit_status_from_wait(int status)
{
    return WIFSIGNALED(status) ? (struct exit_status){EXIT_STATUS_KILLED, WTERMSIG(status)}
                               : (struct exit_status){EXIT_STATUS_EXITED};
}

static uint64_t stat_field(const char *after_name, int field)
{
    for (int at = STAT_STATE; at < field && after_name; at++)
        after_name = strchr(after_name + 1, ' ');
    return after_name ? strtoull(after_name, NULL, 10) : 0;
}

/* Gives the bracket that ends the name, or NULL. */
static const char *read_stat(pid_t pid, char line[STAT_BYTES])
{
    snprintf(line, STAT_BYTES, "/proc/%ld/stat", (long)pid);
    int fd = open(line, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, line, STAT_BYTES - 1);
    if (fd >= 0)
        close(fd);
    line[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(line, ')');
    return name_end && name_end[1] ? name_end : NULL;
}

bool exit_status_is_over_since(pid_t pid, uint64_t unix_ms)
{
    char line[STAT_BYTES];
    const char *name_end = read_stat(pid, line);
    if (!name_end)
        return exit_status_is_over(-1, pid);
    uint64_t started_ms =
        (clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME)) / NS_PER_MS +
        stat_field(name_end + 1, STAT_START_TICKS) * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return started_ms > unix_ms + START_SLACK_MS ||
           (name_end[2] == 'Z' && stat_field(name_end + 1, STAT_THREADS) <= 1);
}

/* This works until the parent has waited for the process. */
static struct exit_status from_proc(pid_t pid)
{
    char path[64], line[STAT_BYTES];
    const char *name_end = read_stat(pid, line);
    if (!name_end)
        return (struct exit_status){EXIT_STATUS_UNKNOWN};
    if (!(stat_field(name_end + 1, STAT_FLAGS) & TASK_IS_EXITING))
        return (struct exit_status){EXIT_STATUS_RUNS_ON};

    /* The status reads as 0 to those who may not trace the process. */
    int status = (int)stat_field(name_end + 1, STAT_WAIT_STATUS);
    snprintf(path, sizeof path, "/proc/%ld/ns/user", (long)pid);
    if (!status && readlink(path, line, sizeof line) < 0)
        return (struct exit_status){EXIT_STATUS_UNKNOWN};
    return exit_status_from_wait(status);
}

struct exit_status exit_status_read(int pidfd, pid_t pid)
{
    struct exit_status status = from_proc(pid);
    struct pidfd_facts info = {.mask = FACTS_OF_EXIT};
    if (pidfd >= 0 && ioctl(pidfd, GET_PIDFD_FACTS, &info) == 0 && info.mask & FACTS_OF_EXIT)
        return exit_status_from_wait(info.wait_status);
    /* Its pid has been given to another. */
    if (status.kind == EXIT_STATUS_RUNS_ON && exit_status_is_over(pidfd, pid))
        status.kind = EXIT_STATUS_UNKNOWN;
    return status;
}
