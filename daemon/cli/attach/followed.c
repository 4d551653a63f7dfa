#include "cli/attach/followed.h"

#include "cli/attach/daemon_link.h"
#include "cli/attach/family_books.h"
#include "cli/attach/find_processes.h"
#include "cli/attach/host_segment.h"
#include "cli/attach/refusal.h"
#include "cli/attach/results.h"
#include "core/format/parse_value.h"
#include "core/sampler/module_offer.h"
#include "core/util/print.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Listing all processes may take one part in this many of the time. */
#define LISTING_SHARE 1000
#define LISTINGS_AT_START 4
#define EVENTS_AT_ONCE 16
/* A child or a thread is sampled only from when we hear of it. So for a while after one we listen
 * this often, as far as that takes no more than one part in so many of the time. */
#define EAGER_PERIOD_NS NS_PER_MS
#define EAGER_FOR_NS (200 * NS_PER_MS)
#define EAGER_SHARE 50

static struct {
    struct list processes;
    uint32_t count;
    struct attach_settings settings;
    bool is_command, (*has_reported)(pid_t pid);
    int poller, error;
    bool has_told_unreadable;
    bool has_begun;     /* a process that is found from now on is new */
    bool wants_listing; /* there may be children that we have not heard of */
    uint64_t due_ns, listing_due_ns, connecting_due_ns, thorough_due_ns, eager_until_ns;
    uint32_t refused;
    pid_t last_refused;
    struct failure refusal; /* the first */
} own;

static struct attached_process *find(pid_t pid)
{
    LIST_EACH (struct attached_process, process, &own.processes) {
        if (process->sampler.target.pid == pid)
            return process;
    }
    return NULL;
}

static int add(pid_t pid, const char *name, struct attach_settings settings)
{
    struct attached_process *process;
    if (pid == getpid() || find(pid))
        return pid == getpid() ? -ESRCH : 0;
    int error = attached_open(&process, pid, name, settings);
    if (error && error != -ESRCH && pid > own.last_refused) {
        own.last_refused = pid;
        if (!own.refused++)
            refusal_explain(&own.refusal, pid, error);
    }
    if (error)
        return error;
    if (process->sampler.target.is_unreadable && settings.hz && !own.has_told_unreadable) {
        own.has_told_unreadable = true;
        print_complaint("ringprof",
                        "blocked threads may not be looked at, so there will be no waits. "
                        "With kernel.yama.ptrace_scope above 0, that takes root.");
    }
    attached_info(process)->forked = own.has_begun;
    family_books_open(process, settings.hz && (own.has_begun || own.is_command));
    list_append(&own.processes, &process->link);
    own.count++;
    own.wants_listing = true;
    own.eager_until_ns = clock_ns(CLOCK_MONOTONIC) + EAGER_FOR_NS;
    return 0;
}

int followed_add(pid_t pid, const char *name)
{
    own.last_refused = 0;
    return add(pid, name, own.settings);
}

static int add_child(const struct attached_process *parent, pid_t child, uint64_t born_ns)
{
    struct attach_settings settings = own.settings;
    settings.born_ns = born_ns;
    char name[LABEL_BYTES];
    settings.hz = parent->sampler.threads.hz;
    memcpy(name, attached_info(parent)->name, sizeof name);
    if (own.is_command)
        find_name(child, name);
    return settings.hz || !own.is_command ? add(child, name, settings) : 0;
}

static void on_child(struct sampler *parent, struct birth child)
{
    own.eager_until_ns = clock_ns(CLOCK_MONOTONIC) + EAGER_FOR_NS;
    struct attached_process *process = (struct attached_process *)parent;
    attached_info(process)->unsampled_children +=
        add_child(process, (pid_t)child.tid, child.ns) != 0;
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
        const struct attached_process *parent = find(at->parent);
        if (parent)
            add_child(parent, at->pid, 0);
    }
    free(list.found.at);
}

void followed_begin(void)
{
    for (int i = 0; own.wants_listing && !own.is_command && i < LISTINGS_AT_START; i++)
        add_listed_children();
    own.wants_listing &= !own.is_command;
    own.has_begun = true;
}

uint32_t followed_count(void)
{
    return own.count;
}

static void end(struct attached_process *process, bool has_exited)
{
    struct process_info *info = attached_info(process);
    siginfo_t ending = {0};
    if (has_exited && waitid(P_PID, (id_t)info->pid, &ending, WEXITED | WNOHANG | WNOWAIT) == 0 &&
        ending.si_pid && ending.si_code != CLD_EXITED)
        info->exit_signal = (uint64_t)ending.si_status;
    info->state = info->exit_signal ? PROCESS_DIED : has_exited ? PROCESS_EXITED : PROCESS_LIVE;
    sampler_close_books(&process->sampler);
    family_books_review(process, &own.processes);
    family_books_close(process);
    if (own.is_command && own.has_reported((pid_t)info->pid)) {
        process->reports_itself = true;
        daemon_link_leave(process);
    }
    int error = process->reports_itself
                    ? 0
                    : results_add(process, DETAIL_TOTALS, has_exited && info->forked);
    own.error = own.error ? own.error : error;
    daemon_link_close(process);
    list_remove(&own.processes, &process->link);
    own.count--;
    attached_close(process);
}

/* The library starts just after an exec or a fork, but may also be loaded at any time. */
static void notice_library(struct attached_process *process, uint64_t now_ns)
{
    struct sampler *sampler = &process->sampler;
    struct process_info theirs;
    if (sampler->has_new_program) {
        sampler->has_new_program = process->has_roots = false;
        sampler->roots.count = 0;
        process->program_ns = process->library_due_ns = now_ns;
        if (own.is_command && find_name(sampler->target.pid, attached_info(process)->name))
            daemon_link_leave(process);
    }
    if (now_ns < process->library_due_ns)
        return;
    process->library_due_ns = now_ns + min_u64(now_ns - process->program_ns + NS_PER_MS, NS_PER_S);
    bool has_library = host_segment_info(sampler->target.pid, &theirs);
    process->samples_itself = has_library && theirs.sample_hz && theirs.sampler != SAMPLER_REFUSED;
    bool reports_itself =
        own.is_command && (sampler->threads.hz ? process->samples_itself : has_library);
    if (reports_itself == process->reports_itself)
        return;
    process->reports_itself = sampler->threads.only_watches = reports_itself;
    attached_set_rate(process, sampler->threads.hz);
}

/* The daemon hears of a process's samples from one side only. */
static void tell_daemon(struct attached_process *process, uint64_t now_ns, bool is_thorough)
{
    if (process->samples_itself || process->reports_itself || process->is_spoken_for) {
        daemon_link_leave(process);
        return;
    }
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
        if (!is_thorough && attached_is_still(process, now_ns)) {
            due_ns = min_u64(due_ns, now_ns + process->period_ns);
            next = LIST_AFTER(process);
            continue;
        }
        uint32_t threads_seen = process->sampler.threads.threads_seen;
        uint64_t its_due_ns = attached_read(process, now_ns);
        /* Only now, since its children come after it. */
        next = LIST_AFTER(process);
        own.wants_listing |= process->lost_seen != attached_info(process)->samples_lost;
        process->lost_seen = attached_info(process)->samples_lost;
        own.wants_listing |= process->swaps_seen != process->sampler.threads.swaps;
        process->swaps_seen = process->sampler.threads.swaps;
        if (is_thorough)
            family_books_review(process, &own.processes);
        if (process->sampler.threads.threads_seen != threads_seen)
            own.eager_until_ns = now_ns + EAGER_FOR_NS;
        results_keep_modules(process, is_thorough);
        if (its_due_ns)
            notice_library(process, now_ns);
        tell_daemon(process, now_ns, is_thorough);
        if (its_due_ns)
            due_ns = min_u64(due_ns, its_due_ns);
        else
            end(process, true);
    }
    if (own.wants_listing && now_ns >= own.listing_due_ns)
        add_listed_children();
    if (now_ns >= own.eager_until_ns)
        return due_ns;
    return min_u64(due_ns, now_ns + max_u64(EAGER_PERIOD_NS, own.count * EAGER_SHARE * NS_PER_US));
}

/* The signals' descriptor is the one without a process. */
bool followed_step(uint64_t until_ns)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint32_t before = own.count;
    if (now_ns >= own.due_ns)
        own.due_ns = read_all(now_ns);
    if (before && !own.count)
        return true;
    uint64_t wait_ns = excess_u64(min_u64(own.due_ns, until_ns), clock_ns(CLOCK_MONOTONIC));
    int count = epoll_wait(own.poller, events, EVENTS_AT_ONCE,
                           (int)((wait_ns + NS_PER_MS - 1) / NS_PER_MS));
    for (int i = 0; i < count; i++) {
        struct attached_process *process = events[i].data.ptr;
        if (!process)
            return false;
        uint32_t hz = process->sampler.threads.hz;
        daemon_link_serve(process);
        own.due_ns = process->sampler.threads.hz == hz ? own.due_ns : 0;
    }
    return true;
}

int followed_finish(void)
{
    own.thorough_due_ns = 0;
    read_all(clock_ns(CLOCK_MONOTONIC));
    while (own.count) {
        struct attached_process *process = LIST_FIRST_OF(&own.processes, struct attached_process);
        end(process, !attached_is_alive(process));
    }
    return own.error;
}

bool followed_prepare(struct follow_settings settings, const sigset_t *signals,
                      struct failure *failure)
{
    const char *memory = getenv("RINGPROF_MEMORY");
    uint64_t cap_bytes = ATTACHED_CAP_BYTES;
    struct rlimit files;
    if (memory && memory[0] &&
        (!parse_bytes(memory, &cap_bytes) || cap_bytes < SEGMENT_MIN_CAP_BYTES ||
         cap_bytes > SEGMENT_MAX_CAP_BYTES))
        return fail(failure, "bad_request",
                    "cannot use RINGPROF_MEMORY=%.100s. Give a size from 1M to 1G.", memory);
    own.settings = (struct attach_settings){settings.hz, (uint32_t)cap_bytes, on_child};
    own.is_command = settings.is_command;
    own.has_reported = settings.has_reported;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    own.poller = epoll_create1(EPOLL_CLOEXEC);
    return (epoll_ctl(own.poller, EPOLL_CTL_ADD, signalfd(-1, signals, SFD_CLOEXEC),
                      &(struct epoll_event){EPOLLIN}) == 0 &&
            sigprocmask(SIG_BLOCK, signals, NULL) == 0) ||
           fail_to_answer(failure, -errno);
}

void followed_tell_refusals(void)
{
    char message[sizeof own.refusal.message + 64];
    snprintf(message, sizeof message, "%u process%s left out: %s", own.refused,
             own.refused == 1 ? " is" : "es are", own.refusal.message);
    if (own.refused)
        print_complaint("ringprof", message);
    own.refused = 0;
}
