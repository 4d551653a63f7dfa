#include "cli/run/witness.h"

#include "core/util/clock.h"
#include "util/procfs.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAME "signal-witness"
#define WATCH_PERIOD_MS 50
#define ANSWER_PERIOD_MS 20
#define ANSWER_TRIES 250
/* A service manager signals each process of a service in turn, and us first. */
#define LATE_SIGNAL_NS (10 * NS_PER_MS)

struct question {
    int signal; /* or 0, to set `watches` */
    pid_t sender;
    bool watches;
};

static struct {
    pid_t pid;
    int socket;
} own;

/* Or `pkill ringprof` would reach both of us, and be taken for a signal to the group. */
static void change_name(void)
{
    char stat[2048];
    unsigned long bounds[2] = {0};
    prctl(PR_SET_NAME, NAME, 0, 0, 0);
    char *at = procfs_text(getpid(), "stat", stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    /* Fields 48 and 49 are where the arguments start and end. */
    for (int field = 3; at && (at = strchr(at + 1, ' ')) && field <= 49; field++) {
        if (field >= 48)
            bounds[field - 48] = strtoul(at, NULL, 10);
    }
    if (bounds[0] != (unsigned long)program_invocation_name || bounds[1] <= bounds[0])
        return;
    memset(program_invocation_name, 0, bounds[1] - bounds[0]);
    memcpy(program_invocation_name, NAME, min_u64(sizeof NAME, bounds[1] - bounds[0]) - 1);
}

static bool has_left_its_stop(pid_t pid)
{
    char stat[256];
    const char *name_end = procfs_text(pid, "stat", stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    return name_end && name_end[1] && name_end[2] != 'T' && name_end[2] != 't';
}

/* Gives its sender, or -1. */
static pid_t take_signal(int number, long patience_ns)
{
    sigset_t one;
    siginfo_t signal;
    sigemptyset(&one);
    sigaddset(&one, number);
    return sigtimedwait(&one, &signal, &(struct timespec){0, patience_ns}) > 0 ? signal.si_pid : -1;
}

static _Noreturn void serve(int socket, pid_t parent, pid_t command)
{
    change_name();
    for (struct question question = {0};;) {
        if (!poll(&(struct pollfd){socket, POLLIN}, 1, question.watches ? WATCH_PERIOD_MS : -1)) {
            if (has_left_its_stop(command) && getppid() == parent)
                kill(parent, SIGCONT);
            continue;
        }
        if (read(socket, &question, sizeof question) != sizeof question)
            _exit(0);
        /* By stopping, the parent discards a SIGCONT that it has not yet asked about. */
        if (question.watches)
            take_signal(SIGCONT, 0);
        bool got =
            question.signal && take_signal(question.signal, LATE_SIGNAL_NS) == question.sender;
        send(socket, &got, sizeof got, MSG_NOSIGNAL);
    }
}

pid_t witness_start(pid_t command)
{
    int ends[2];
    pid_t parent = getpid();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    own.pid = fork();
    close(ends[own.pid ? 1 : 0]);
    if (!own.pid)
        serve(ends[1], parent, command);
    own.socket = ends[0];
    if (own.pid < 0)
        close(own.socket);
    return own.pid;
}

static bool ask(struct question question, bool otherwise)
{
    bool answer;
    if (own.pid <= 0)
        return otherwise;
    send(own.socket, &question, sizeof question, MSG_NOSIGNAL);
    for (int i = 0; i < ANSWER_TRIES; i++) {
        siginfo_t stop = {0};
        if (poll(&(struct pollfd){own.socket, POLLIN}, 1, ANSWER_PERIOD_MS) > 0)
            break;
        /* The whole group was stopped, and only we were continued. */
        if (waitid(P_PID, (id_t)own.pid, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid)
            kill(own.pid, SIGCONT);
    }
    if (recv(own.socket, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer)
        return answer;
    witness_end(false);
    return otherwise;
}

bool witness_got(const siginfo_t *signal)
{
    return ask((struct question){signal->si_signo, signal->si_pid}, signal->si_code == SI_KERNEL);
}

void witness_watch(bool is_on)
{
    ask((struct question){.watches = is_on}, false);
}

void witness_end(bool is_reaped)
{
    if (own.pid <= 0)
        return;
    close(own.socket);
    if (!is_reaped && kill(own.pid, SIGKILL) == 0)
        waitpid(own.pid, NULL, 0);
    own.pid = 0;
}
