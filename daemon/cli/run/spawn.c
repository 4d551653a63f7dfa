#include "cli/run/spawn.h"

#include "cli/attach/followed.h"
#include "cli/attach/results.h"
#include "cli/run/launch.h"
#include "cli/run/leavings.h"
#include "cli/run/relay.h"
#include "cli/run/segments.h"
#include "util/procfs.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_WAIT_NS (250 * NS_PER_MS)

/* What we were started with, for the command to have. */
static void (*on_child_end)(int);

/* It waits for a byte, so that it can be sampled from its first instruction. If it cannot run the
 * program, it sends back why. */
static pid_t fork_held(const struct launch *launch, char *const *command, int *line)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    pid_t child = fork();
    close(ends[!child ? 0 : 1]);
    *line = ends[0];
    if (child)
        return child;
    signal(SIGCHLD, on_child_end);
    if (read(ends[1], &(char){0}, 1) == 1)
        execvp(launch->path, command);
    _exit(send(ends[1], &errno, sizeof errno, MSG_NOSIGNAL) < 0);
}

/* Gives 0 or an errno. */
static int let_go(int line)
{
    int error = 0;
    if (send(line, "", 1, MSG_NOSIGNAL) != 1 || read(line, &error, sizeof error) < 0)
        error = errno;
    close(line);
    return error;
}

/* Orphans become our children, which is how a daemon is found. False if there are no children, or
 * if the command has ended, which is left for later. */
static bool reap_orphans(pid_t command)
{
    for (;;) {
        siginfo_t ended = {0};
        if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0)
            return false;
        if (!ended.si_pid || ended.si_pid == command)
            return !ended.si_pid;
        waitpid(ended.si_pid, NULL, 0);
        relay_note_reaped(ended.si_pid);
    }
}

static void await(struct spawn *spawn)
{
    for (uint64_t wait_ns = NS_PER_MS, due_ns = 0; reap_orphans(spawn->pid);) {
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (segments_receive() || now_ns >= due_ns) {
            leavings_collect(spawn->pid);
            due_ns = now_ns + (wait_ns = min_u64(wait_ns + wait_ns / 2, LONGEST_WAIT_NS));
        }
        while (clock_ns(CLOCK_MONOTONIC) < due_ns && followed_step(due_ns))
            continue;
        relay_step();
    }
}

static bool follow(const struct request *request, const struct launch *launch, struct spawn *spawn,
                   struct failure *failure)
{
    const char *name = getenv("RINGPROF_NAME");
    sigset_t signals = relay_signals();
    int line;
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    if ((spawn->pid = fork_held(launch, request->run.command, &line)) < 0)
        return fail(failure, "cannot_run", "cannot run %.500s: %s.", launch->path, strerror(errno));
    if (!followed_prepare((struct follow_settings){launch->hz, true, leavings_has}, &signals,
                          failure))
        return false;
    relay_begin(spawn->pid);
    /* Where every process gets the library, each reports for itself. */
    if (!launch->is_preloaded && (launch->may_use_perf || !launch->hz))
        followed_add(spawn->pid, name && name[0] ? name : basename(request->run.command[0]));
    followed_begin();
    int error = let_go(line);
    if (!error)
        await(spawn);
    relay_end();
    if (error) {
        failure->status = error == ENOENT ? LAUNCH_NOT_FOUND : LAUNCH_NOT_EXECUTABLE;
        return fail(failure, "cannot_run", "cannot run %.500s: %s.", launch->path, strerror(error));
    }
    spawn->error = followed_finish();
    waitpid(spawn->pid, &spawn->wait_status, 0);
    spawn->survivor = reap_orphans(0) ? procfs_find_child(getpid()) : 0;
    followed_tell_refusals();
    return true;
}

static uint64_t children_cpu_ns(void)
{
    struct rusage usage;
    struct timeval sum;
    getrusage(RUSAGE_CHILDREN, &usage);
    timeradd(&usage.ru_utime, &usage.ru_stime, &sum);
    return (uint64_t)sum.tv_sec * NS_PER_S + (uint64_t)sum.tv_usec * NS_PER_US;
}

bool spawn_run(const struct request *request, struct spawn *spawn, struct failure *failure)
{
    struct launch launch;
    *spawn = (struct spawn){0};
    uint64_t earlier_ns = children_cpu_ns();
    on_child_end = signal(SIGCHLD, SIG_DFL);
    const char *folder = leavings_open(failure);
    bool is_done = folder && launch_prepare(request, folder, &launch, failure) &&
                   follow(request, &launch, spawn, failure);
    if (is_done) {
        spawn->is_sampled = launch.hz;
        int error = leavings_collect_last(spawn->pid, spawn->wait_status);
        if (!error && launch.hz && launch.is_preloaded)
            error = results_add_missing(children_cpu_ns() - earlier_ns);
        spawn->error = spawn->error ? spawn->error : error;
        spawn->has_crashes = leavings_had_crash();
    }
    leavings_close();
    return is_done;
}
