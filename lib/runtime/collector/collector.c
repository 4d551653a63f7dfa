#include "runtime/collector/collector.h"

#include "runtime/budget/controller.h"
#include "runtime/budget/name_filter.h"
#include "runtime/collector/apply_settings.h"
#include "runtime/collector/commands.h"
#include "runtime/collector/crash_note.h"
#include "runtime/collector/daemon_connection.h"
#include "runtime/collector/drain_all.h"
#include "runtime/collector/dump_signal.h"
#include "runtime/heap/heap_profile.h"
#include "runtime/instrument/cyg_profile.h"
#include "runtime/instrument/function_samples.h"
#include "runtime/instrument/function_switch.h"
#include "runtime/instrument/function_table.h"
#include "runtime/process/credentials.h"
#include "runtime/process/os.h"
#include "runtime/process/priority.h"
#include "runtime/process/race_detector.h"
#include "runtime/process/seccomp.h"
#include "runtime/process/settings.h"
#include "runtime/process/signal_stack.h"
#include "runtime/record/kernel_tick.h"
#include "runtime/record/names.h"
#include "runtime/record/writer.h"
#include "runtime/sampling/hangs.h"
#include "runtime/sampling/own_sampler.h"

#include <sys/prctl.h>

#define CHORE_PERIOD_NS NS_PER_S
#define IDLE_CHORE_PERIOD_NS (1800 * NS_PER_MS) /* a new daemon hears of us within two seconds */
#define WATCH_PERIOD_NS (50 * NS_PER_MS)
#define LEND_AFTER_NS (5 * NS_PER_MS)
#define REAP_EVERY_THREADS 16

enum phase { PHASE_NONE, PHASE_STARTING, PHASE_RUNNING, PHASE_ENDED };

/* Shared between the collector and the holder of the life cycle's lock. */
static struct {
    pthread_t thread;
    uint32_t tid;
    uint32_t phase;
    int start_error;
    struct collector_options options;
    uint32_t end;       /* an enum collector_end plus one, once one is asked for */
    bool ends_in_crash; /* a handler of the host's has called exit */
    uint32_t stopper;   /* the thread that has asked */
    uint64_t stop_ns;   /* and when */
    uint32_t first_filters, stoppers_filters;
    uint32_t job_is_due;
    collector_job job;
    const void *argument;
    int result;
    uint32_t watching, alone;
} shared;

/* The collector's own, and after its end the lock holder's. */
static struct {
    struct segment segment;
    struct private_fd file;
    uint64_t stopped_ns;
    uint64_t chores_due_ns, host_cpu_ns;
    uint32_t reaped_serial;
    uint64_t reaped_ringless;
} own;

static void announce(uint32_t *word, uint32_t value)
{
    /* order(shared): release, so whoever sees the word change sees what came with it. */
    store_release(word, value);
    os_wake(word);
}

/* False if the word still has the value at the deadline. */
static bool await_change(uint32_t *word, uint32_t value, uint64_t timeout_ns)
{
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC), waited_ns = 0;
    while (load_acquire(word) == value) { /* order(shared) */
        if (waited_ns >= timeout_ns)
            return false;
        os_wait(word, value, min_u64(timeout_ns - waited_ns, 3600 * NS_PER_S));
        waited_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
    }
    return true;
}

static int set_up(void)
{
    bool resumes = session_exists();
    private_fd_start(shared.options.own_descriptors);
    int error = names_prepare(settings.memory_bytes)
                    ? session_open(settings.memory_bytes, &own.file)
                    : -ENOMEM;
    if (error)
        return error;
    own.segment = session_get()->segment;
    if (!resumes) {
        own_sampler_forget();
        heap_profile_forget(false);
    }
    if (!budget_start(&own.segment)) {
        private_fd_close(&own.file);
        return -ENOMEM;
    }
    own.chores_due_ns = clock_ns(CLOCK_MONOTONIC) + CHORE_PERIOD_NS;
    if (resumes)
        drain_all_close_calls(&own.segment, own.stopped_ns);
    else
        apply_identity(&own.segment, shared.options.forked);
    own.segment.header->info.state = PROCESS_LIVE;
    apply_settings(&own.segment);
    tick_check(&own.segment);
    drain_all(&own.segment);
    /* Before the first probe, so that even a child that lives for a moment is counted. */
    daemon_connection_attach(&own.segment.header->info, &own.file);
    daemon_connection_tell_run(&own.file);
    cyg_profile_prepare();
    names_open();
    session_run();
    functions_start(&own.segment);
    apply_sampling(&own.segment, clock_ns(CLOCK_MONOTONIC));
    return 0;
}

static void reap(void)
{
    own.reaped_serial = load_relaxed(&own.segment.header->serial);
    own.reaped_ringless = load_relaxed(&own.segment.header->ringless_calls);
    drain_all_reap(&own.segment);
}

/* Brings everything up to date for a reader. */
static struct dump take_moment(void)
{
    reap();
    drain_all_rename(&own.segment);
    apply_refresh(&own.segment);
    name_filter_catch_up(&own.segment.header->info);
    uint64_t now_ns = drain_all(&own.segment).ns;
    budget_review(&own.segment, now_ns);
    return (struct dump){&own.segment, now_ns};
}

static void serve(void)
{
    struct protocol_message question;
    int file = -1;
    bool is_signalled = dump_signal_take();
    bool has_job = load_acquire(&shared.job_is_due); /* order(shared) */
    /* One at a time, so that a daemon that never stops asking cannot keep us from the rings. */
    bool has_question = daemon_connection_receive(&question, &file);
    bool has_crashed = crash_note_is_due();
    if (!is_signalled && !has_job && !has_question && !has_crashed)
        return;
    struct dump moment = take_moment();
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (has_crashed)
        crash_note(moment);
    if (is_signalled)
        dump_snapshot(moment, NULL);
    if (has_question) {
        commands_answer(&question, file, moment);
        if (question.type == PROTOCOL_SNAPSHOT || question.type == PROTOCOL_TOTALS)
            own.segment.header->info.answer_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
        add_relaxed(&own.segment.header->doorbell, 1); /* so that we look for the next at once */
    }
    if (has_job) {
        shared.result = shared.job(moment, shared.argument);
        apply_sampling(&own.segment, clock_ns(CLOCK_MONOTONIC));
        daemon_connection_attach(&own.segment.header->info, &own.file);
        announce(&shared.job_is_due, 0);
    }
    budget_excuse(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

/* False once the host has no threads left and none of ours waits to hear it. */
static bool check_host_threads(void)
{
    enum host_threads host_threads = os_host_threads();
    if (!load_relaxed(&shared.watching))
        return host_threads != HOST_THREADS_NONE;
    if (host_threads != HOST_THREADS_SOME)
        announce(&shared.alone, 1);
    return true;
}

/* The process's clock counts our own time too, which we know only to lie between two readings. */
static bool host_has_run(void)
{
    uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t process_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    bool has_run = process_ns > own.host_cpu_ns + clock_ns(CLOCK_THREAD_CPUTIME_ID);
    own.host_cpu_ns = has_run ? process_ns - own_ns : own.host_cpu_ns;
    return has_run;
}

/* Follows what only the host can change, or what matters only when it runs. */
static void follow_host(void)
{
    reap();
    drain_all_rename(&own.segment);
    name_filter_catch_up(&own.segment.header->info);
    apply_clock(&own.segment);
    tick_check(&own.segment);
    dump_signal_arm(settings.signal);
    crash_note_follow_setting(&own.segment);
    apply_refresh(&own.segment);
    credentials_follow_main_thread();
}

static bool do_chores(uint64_t now_ns)
{
    const struct header *header = own.segment.header;
    bool are_due = now_ns >= own.chores_due_ns, has_run = are_due && host_has_run();
    if (has_run)
        follow_host();
    else if (load_relaxed(&header->serial) - own.reaped_serial >= REAP_EVERY_THREADS ||
             load_relaxed(&header->ringless_calls) != own.reaped_ringless)
        reap();
    if (are_due) {
        own.chores_due_ns = now_ns + (has_run ? CHORE_PERIOD_NS : IDLE_CHORE_PERIOD_NS);
        apply_wall_clock(&own.segment);
        daemon_connection_attach(&header->info, &own.file);
        hangs_review(&own.segment, now_ns);
    }
    daemon_connection_offer_modules(&own.segment, are_due);
    return !(has_run || load_relaxed(&shared.watching)) || check_host_threads();
}

static void sleep_unless_rung(uint32_t bell, uint64_t now_ns, uint64_t review_due_ns)
{
    uint64_t timeout_ns = excess_u64(min_u64(own.chores_due_ns, review_due_ns), now_ns);
    if (load_relaxed(&shared.watching))
        timeout_ns = min_u64(timeout_ns, WATCH_PERIOD_NS);
    if (!own_sampler_is_dozing())
        session_sleep(bell, timeout_ns);
    else if (daemon_connection_can_end_doze())
        own_sampler_doze(bell, timeout_ns);
}

static void finish(enum collector_end end)
{
    struct process_info *info = &own.segment.header->info;
    crash_signal_arm(false);
    if (!shared.ends_in_crash)
        crash_note_forget(&own.segment);
    if (crash_note_is_due())
        crash_note(take_moment());
    heap_profile_review(&own.segment, false, clock_ns(CLOCK_MONOTONIC));
    own_sampler_note_stop(shared.stopper, shared.stop_ns);
    own_sampler_review(&own.segment, 0, drain_all(&own.segment).ns);
    /* At exit the probes stay on: the daemon reads the rings once the last destructor has run. */
    if (end == COLLECTOR_EXIT) {
        store_relaxed(&session_get()->exact, 0);
    } else {
        session_halt();
        names_close();
    }
    session_announce_drain();
    info->state = PROCESS_EXITED;
    struct dump last = take_moment();
    own.stopped_ns = last.now_ns;
    if (dump_signal_take())
        dump_snapshot(last, NULL);
    if (end == COLLECTOR_EXIT)
        dump_at_exit(last);
    daemon_connection_attach(info, &own.file);
    daemon_connection_say_goodbye(last, end == COLLECTOR_STOP);
    private_fd_close(&own.file);
}

static void run(void)
{
    shared.first_filters = seccomp_count(shared.tid);
    shared.stoppers_filters = FILTERS_UNKNOWN;
    announce(&shared.phase, PHASE_RUNNING);
    priority_give_up();

    uint32_t end = 0;
    for (;;) {
        /* order(asleep): seq_cst, so that we see the work that came before this ring of the bell.
         */
        uint32_t bell = load_seq_cst(&own.segment.header->doorbell);
        if ((end = load_acquire(&shared.end))) /* order(shared) */
            break;
        serve();
        uint64_t now_ns = drain_all(&own.segment).ns;
        session_keep_headroom();
        session_announce_drain();
        if (!do_chores(now_ns))
            break;
        uint64_t due_ns = budget_review(&own.segment, now_ns);
        due_ns = min_u64(due_ns, crash_note_review(&own.segment, now_ns));
        due_ns = min_u64(due_ns, apply_sampling(&own.segment, now_ns));
        sleep_unless_rung(bell, clock_ns(CLOCK_MONOTONIC), due_ns);
    }
    /* Here, since the stopper's filters may forbid it to look. */
    if (end == COLLECTOR_STOP + 1)
        shared.stoppers_filters = seccomp_count(shared.stopper);
    finish(end ? (enum collector_end)(end - 1) : COLLECTOR_EXIT);
    announce(&shared.alone, 1);
}

static void *collect(void *unused)
{
    (void)unused;
    race_detector_ignore_begin();
    writer_become(&writer_sentinels[WRITER_NEVER]);
    os_name_thread(PROTOCOL_COLLECTOR_NAME);
    shared.tid = os_tid();
    os_find_stack_bounds();
    own_sampler_introduce((uintptr_t)__builtin_return_address(0), function_samples_add);
    shared.start_error = set_up();
    if (!shared.start_error)
        run();
    race_detector_ignore_end();
    announce(&shared.phase, PHASE_ENDED);
    return NULL;
}

bool collector_is_started(void)
{
    return load_acquire(&shared.phase) != PHASE_NONE; /* order(shared) */
}

/* It may also have failed to start after we gave up waiting, or have ended with the host's last
 * thread. */
static bool is_running(void)
{
    return load_acquire(&shared.phase) == PHASE_RUNNING; /* order(shared) */
}

static bool join(uint64_t timeout_ns)
{
    if (load_relaxed(&shared.phase) == PHASE_STARTING ||
        !await_change(&shared.phase, PHASE_RUNNING, timeout_ns))
        return false;
    /* The collector gets here itself if it was the last thread, and so runs `exit`. */
    if (!pthread_equal(shared.thread, pthread_self()))
        pthread_join(shared.thread, NULL);
    store_relaxed(&shared.phase, PHASE_NONE);
    return true;
}

int collector_start(struct collector_options options)
{
    if (collector_is_started() && (!load_relaxed(&shared.end) || !join(0)))
        return load_relaxed(&shared.end) ? -EBUSY : 0;
    shared.options = options;
    store_relaxed(&shared.end, 0);
    store_relaxed(&shared.watching, 0);
    store_relaxed(&shared.alone, 0);
    store_relaxed(&shared.phase, PHASE_STARTING);
    int error = os_spawn(&shared.thread, collect, NULL);
    if (error) {
        store_relaxed(&shared.phase, PHASE_NONE);
        return error;
    }
    /* A seccomp filter may kill the thread before it can answer. */
    if (!await_change(&shared.phase, PHASE_STARTING, 5 * NS_PER_S))
        return -ETIMEDOUT;
    if (shared.start_error)
        join(0);
    return shared.start_error;
}

bool collector_stop(enum collector_end end, uint64_t timeout_ns)
{
    if (!collector_is_started())
        return true;
    if (load_acquire(&shared.phase) == PHASE_STARTING) /* order(shared) */
        return false;
    if (!load_relaxed(&shared.end)) {
        shared.stopper = os_tid();
        shared.stop_ns = clock_ns(CLOCK_MONOTONIC);
        shared.ends_in_crash = crash_signal_is_being_handled();
        store_release(&shared.end, end + 1); /* order(shared) */
    }
    if (is_running())
        session_ring(session_get());
    /* A real-time thread that never sleeps may be keeping it from the processor. */
    if (!await_change(&shared.phase, PHASE_RUNNING, LEND_AFTER_NS))
        priority_lend(shared.tid);
    if (!join(timeout_ns))
        return false;
    /* A join returns a moment before the kernel counts the process as single-threaded again. */
    for (uint32_t tries = 0, never = 0;
         end == COLLECTOR_STOP && tries < 1000 && os_thread_exists(shared.tid); tries++)
        os_wait(&never, 0, 50 * NS_PER_US);
    return true;
}

bool collector_stopper_has_new_filters(void)
{
    if (shared.stoppers_filters == FILTERS_UNKNOWN || shared.first_filters == FILTERS_UNKNOWN)
        return prctl(PR_GET_SECCOMP) != 0;
    return shared.stoppers_filters > shared.first_filters;
}

static void *run_job_alone(void *unused)
{
    (void)unused;
    writer_become(&writer_sentinels[WRITER_NEVER]);
    race_detector_ignore_begin();
    shared.result = shared.job((struct dump){&own.segment, own.stopped_ns}, shared.argument);
    race_detector_ignore_end();
    return NULL;
}

int collector_run(collector_job job, const void *argument)
{
    if (!session_exists())
        return -ESRCH;
    shared.job = job;
    shared.argument = argument;
    if (is_running() && !load_relaxed(&shared.end)) {
        store_release(&shared.job_is_due, 1); /* order(shared) */
        session_ring(session_get());
        bool has_lent =
            !await_change(&shared.job_is_due, 1, LEND_AFTER_NS) && priority_lend(shared.tid);
        await_change(&shared.job_is_due, 1, UINT64_MAX);
        if (has_lent)
            priority_take_back(shared.tid);
        return shared.result;
    }
    if (collector_is_started() && !join(0))
        return -EBUSY;
    pthread_t thread;
    int error = os_spawn(&thread, run_job_alone, NULL);
    if (!error)
        pthread_join(thread, NULL);
    return error ? error : shared.result;
}

uint32_t collector_tid(void)
{
    return is_running() ? shared.tid : 0;
}

void collector_watch_last_thread(void)
{
    store_relaxed(&shared.watching, 1);
    if (is_running())
        session_ring(session_get());
}

void collector_await_last_thread(void)
{
    await_change(&shared.alone, 0, UINT64_MAX);
}

void collector_forget(void)
{
    private_fd_forget(&own.file);
    daemon_connection_forget();
    own_sampler_forget();
    dump_signal_take();
    crash_signal_after_fork();
    function_tables_after_fork();
    heap_profile_forget(true);
    signal_stack_after_fork();
    memset(&shared, 0, sizeof shared);
    memset(&own, 0, sizeof own);
}
