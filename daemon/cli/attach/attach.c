/* `ringprof attach`: follows running processes and their children, until it is time to report. */
#include "cli/attach/daemon_link.h"
#include "cli/attach/find_processes.h"
#include "cli/attach/refusal.h"
#include "cli/attach/results.h"
#include "cli/common/commands.h"
#include "cli/common/final_report.h"
#include "core/format/parse_value.h"
#include "core/sampler/module_offer.h"
#include "core/util/print.h"

#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define DEFAULT_HZ 99
/* Listing all processes may take one part in this many of the time. */
#define LISTING_SHARE 1000
#define LISTINGS_AT_START 4
#define EVENTS_AT_ONCE 16

static struct {
    struct list processes;
    uint32_t count;
    struct attach_settings settings;
    int poller, error;
    bool has_begun;     /* a process that is found from now on is new */
    bool wants_listing; /* there may be children that we have not heard of */
    uint64_t listing_due_ns, connecting_due_ns, thorough_due_ns;
    uint32_t refused;
    pid_t last_refused;
    struct failure refusal; /* the first */
} own;

static struct attached_process *find_attached(pid_t pid)
{
    LIST_EACH (struct attached_process, process, &own.processes) {
        if (process->sampler.target.pid == pid)
            return process;
    }
    return NULL;
}

/* False if it is attached already, or cannot be. */
static bool add(pid_t pid, const char *name, uint32_t hz)
{
    struct attached_process *process;
    struct attach_settings settings = own.settings;
    settings.hz = hz;
    if (pid == getpid() || find_attached(pid))
        return false;
    int error = attached_open(&process, pid, name, settings);
    if (error && error != -ESRCH && pid > own.last_refused) {
        own.last_refused = pid;
        if (!own.refused++)
            refusal_explain(&own.refusal, pid, error);
    }
    if (error)
        return false;
    attached_info(process)->forked = own.has_begun;
    list_append(&own.processes, &process->link);
    own.count++;
    own.wants_listing = true;
    return true;
}

/* A child goes by its parent's name, so that a whole server is one target. */
static bool add_child(const struct attached_process *parent, pid_t child)
{
    return add(child, attached_info(parent)->name, parent->sampler.threads.hz);
}

static void on_child(struct sampler *parent, pid_t child)
{
    add_child((struct attached_process *)parent, child);
}

static void add_listed_children(void)
{
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct process_list list = find_all_processes();
    own.listing_due_ns =
        clock_ns(CLOCK_MONOTONIC) + LISTING_SHARE * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    own.wants_listing = false;
    for (const struct running_process *at = list.found.at;
         at && at < list.found.at + list.found.count; at++) {
        const struct attached_process *parent = find_attached(at->parent);
        if (parent)
            add_child(parent, at->pid);
    }
    free(list.found.at);
}

static bool add_target(const char *target, struct failure *failure)
{
    struct process_list list;
    char name[LABEL_BYTES];
    bool is_found = find_target(target, &list, name, failure), has_one = false;
    own.last_refused = 0;
    for (uint32_t i = 0; is_found && i < list.found.count; i++)
        has_one |=
            add(list.found.at[i].pid, name, own.settings.hz) || find_attached(list.found.at[i].pid);
    if (is_found && !has_one && own.last_refused)
        *failure = own.refusal;
    else if (is_found && !has_one)
        refusal_explain(failure, list.found.at->pid, -ESRCH);
    free(list.found.at);
    return has_one;
}

static void end(struct attached_process *process, bool has_exited)
{
    attached_info(process)->state = has_exited ? PROCESS_EXITED : PROCESS_LIVE;
    int error = results_add(process, DETAIL_TOTALS, has_exited && attached_info(process)->forked);
    own.error = own.error ? own.error : error;
    daemon_link_close(process);
    list_remove(&own.processes, &process->link);
    own.count--;
    attached_close(process);
}

static void tell_daemon(struct attached_process *process, uint64_t now_ns, bool is_thorough)
{
    if (process->socket < 0 && now_ns >= own.connecting_due_ns) {
        int error = daemon_link_open(process, own.poller);
        if (error)
            own.connecting_due_ns = now_ns + (error == -EAGAIN ? 1 : NS_PER_S);
    }
    if (process->socket >= 0)
        module_offer_announce(&process->sampler.space, process->socket, is_thorough);
}

/* Gives when it is due again. */
static uint64_t read_all(uint64_t now_ns)
{
    bool is_thorough = now_ns >= own.thorough_due_ns;
    if (is_thorough)
        own.thorough_due_ns = now_ns + NS_PER_S;
    uint64_t due_ns = own.thorough_due_ns;
    for (struct attached_process *process = LIST_FIRST_OF(&own.processes, struct attached_process),
                                 *next;
         process; process = next) {
        uint64_t its_due_ns = attached_read(process, now_ns);
        /* Only now, since its children come after it. */
        next = LIST_AFTER(process);
        own.wants_listing |= process->lost_seen != attached_info(process)->samples_lost;
        process->lost_seen = attached_info(process)->samples_lost;
        results_keep_modules(process, is_thorough);
        tell_daemon(process, now_ns, is_thorough);
        if (its_due_ns)
            due_ns = min_u64(due_ns, its_due_ns);
        else
            end(process, true);
    }
    if (own.wants_listing && now_ns >= own.listing_due_ns)
        add_listed_children();
    return due_ns;
}

/* The signals' descriptor is the one without a process. */
static void follow(uint64_t end_ns)
{
    for (uint64_t now_ns, due_ns = 0; (now_ns = clock_ns(CLOCK_MONOTONIC)) < end_ns;) {
        struct epoll_event events[EVENTS_AT_ONCE];
        if (now_ns >= due_ns)
            due_ns = read_all(now_ns);
        if (!own.count)
            return;
        uint64_t wait_ns = excess_u64(min_u64(due_ns, end_ns), clock_ns(CLOCK_MONOTONIC));
        int count = epoll_wait(own.poller, events, EVENTS_AT_ONCE,
                               (int)((wait_ns + NS_PER_MS - 1) / NS_PER_MS));
        for (int i = 0; i < count; i++) {
            struct attached_process *process = events[i].data.ptr;
            if (!process)
                return;
            uint32_t hz = process->sampler.threads.hz;
            daemon_link_serve(process);
            due_ns = process->sampler.threads.hz == hz ? due_ns : 0;
        }
    }
}

static bool prepare(const struct request *request, const sigset_t *signals, struct failure *failure)
{
    const char *memory = getenv("RINGPROF_MEMORY");
    uint64_t cap_bytes = ATTACHED_CAP_BYTES;
    struct rlimit files;
    if (memory && memory[0] &&
        (!parse_bytes(memory, &cap_bytes) || cap_bytes < SEGMENT_MIN_CAP_BYTES ||
         cap_bytes > SEGMENT_MAX_CAP_BYTES))
        return fail(failure, "bad_request",
                    "cannot use RINGPROF_MEMORY=%.100s. Give a size from 1M to 1G.", memory);
    own.settings = (struct attach_settings){DEFAULT_HZ, (uint32_t)cap_bytes, on_child};
    if (request->attach.sample)
        parse_rate(request->attach.sample, &own.settings.hz);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    own.poller = epoll_create1(EPOLL_CLOEXEC);
    return (epoll_ctl(own.poller, EPOLL_CTL_ADD, signalfd(-1, signals, SFD_CLOEXEC),
                      &(struct epoll_event){EPOLLIN}) == 0 &&
            sigprocmask(SIG_BLOCK, signals, NULL) == 0) ||
           fail_to_answer(failure, -errno);
}

/* But for those that we were started to ignore, as by nohup. */
static sigset_t ending_signals(void)
{
    struct sigaction hang_up;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    return signals;
}

/* The one that has ended the sampling is dropped, so that a second can end the report. */
static void release_signals(const sigset_t *signals)
{
    while (sigtimedwait(signals, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, signals, NULL);
}

static void tell_refusals(void)
{
    char message[sizeof own.refusal.message + 64];
    snprintf(message, sizeof message, "%u process%s left out: %s", own.refused,
             own.refused == 1 ? " is" : "es are", own.refusal.message);
    if (own.refused)
        print_complaint("ringprof", message);
    own.refused = 0;
}

static void tell_start(const struct request *request)
{
    char message[128];
    snprintf(message, sizeof message, "sampling %u process%s at %u Hz. Ctrl-C ends it%s.",
             own.count, own.count == 1 ? "" : "es", own.settings.hz,
             request->attach.duration_ns ? " early" : ", and prints the report");
    if (isatty(STDERR_FILENO))
        print_complaint("ringprof", message);
    tell_refusals();
}

bool command_attach(const struct invocation *invocation, const struct screen *screen,
                    struct failure *failure)
{
    const struct request *request = &invocation->request;
    sigset_t signals = ending_signals();
    struct blob *snapshot;
    bool is_done =
        final_report_check_output(request->output, failure) && prepare(request, &signals, failure);
    for (uint32_t i = 0; is_done && i < request->target_count; i++)
        is_done = add_target(request->targets[i], failure);
    if (!is_done)
        return false;
    uint64_t end_ns = request->attach.duration_ns
                          ? clock_ns(CLOCK_MONOTONIC) + request->attach.duration_ns
                          : UINT64_MAX;
    for (int i = 0; own.wants_listing && i < LISTINGS_AT_START; i++)
        add_listed_children();
    own.has_begun = true;
    tell_start(request);
    follow(end_ns);
    read_all(clock_ns(CLOCK_MONOTONIC));
    while (own.count)
        end(LIST_FIRST_OF(&own.processes, struct attached_process), false);
    release_signals(&signals);
    tell_refusals();
    int error = results_finish(&snapshot, request->output);
    is_done = error ? fail_to_answer(failure, error)
                    : final_report_put(invocation, screen, snapshot, true, failure);
    blob_drop(snapshot);
    return is_done && (!own.error || fail_to_answer(failure, own.error));
}
