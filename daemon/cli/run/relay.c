#include "cli/run/relay.h"

#include "cli/run/witness.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    pid_t command, witness;
    /* Of a command that has made a process group of its own, as a shell does. */
    bool wants_terminal, was_given_terminal;
} own;

/* All but those of faults. */
sigset_t relay_signals(void)
{
    static const int kept[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        sigdelset(&signals, kept[i]);
    return signals;
}

void relay_begin(pid_t command)
{
    own.command = command;
    own.witness = witness_start(command);
}

/* Whether the group `from` has our terminal. If so it goes to `to`, unless that is 0. */
static bool move_terminal(pid_t from, pid_t to)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (terminal < 0)
        return false;
    bool has_it = tcgetpgrp(terminal) == from && (!to || tcsetpgrp(terminal, to) == 0);
    close(terminal);
    return has_it;
}

static void pass_on(const siginfo_t *signal)
{
    int number = signal->si_signo;
    bool is_ours = number == SIGCHLD || signal->si_pid == getpid() ||
                   (number == SIGCONT && signal->si_pid == own.witness) ||
                   (number == SIGXCPU && signal->si_code == SI_KERNEL);
    if (is_ours)
        return;
    bool is_to_group = witness_got(signal);
    pid_t group = getpgid(own.command);
    if (is_to_group && group == getpgrp())
        return;
    /* Without us, the group that it has made would have been the job's. */
    bool is_for_job = group == own.command && (is_to_group || number == SIGCONT);
    if (is_for_job && number == SIGCONT && own.wants_terminal && move_terminal(getpgrp(), group)) {
        own.wants_terminal = false;
        own.was_given_terminal = true;
    }
    kill(is_for_job ? -group : own.command, number);
}

static void take_default_action(int number)
{
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    /* Before it is unblocked, to merge with one that is pending. */
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &one, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void stop_too(int number)
{
    sigset_t pending;
    own.wants_terminal |= number == SIGTTIN || number == SIGTTOU || move_terminal(own.command, 0);
    witness_watch(true);
    take_default_action(number);
    sigpending(&pending);
    witness_watch(false);
    /* The kernel discards this signal in an orphaned group, where the command would have been. */
    if (number == SIGTSTP && !sigismember(&pending, SIGCONT) && getpgid(own.command) == own.command)
        kill(-own.command, SIGCONT);
}

void relay_step(void)
{
    sigset_t signals = relay_signals();
    siginfo_t event = {0};
    bool has_signal = sigtimedwait(&signals, &event, &(struct timespec){0}) > 0;
    if (has_signal)
        pass_on(&event);
    /* A pending SIGCONT may be about to end the stop. */
    if (sigpending(&signals) == 0 && sigismember(&signals, SIGCONT))
        return;
    event.si_pid = 0;
    if (waitid(P_PID, (id_t)own.command, &event, WSTOPPED | WNOHANG) == 0 && event.si_pid)
        stop_too(event.si_status);
}

void relay_note_reaped(pid_t child)
{
    if (child == own.witness)
        witness_end(true);
}

void relay_end(void)
{
    witness_end(false);
    if (own.was_given_terminal)
        move_terminal(own.command, getpgrp());
}

void relay_die_of(int number)
{
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    take_default_action(number);
}
