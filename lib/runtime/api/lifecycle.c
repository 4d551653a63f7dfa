#include "runtime/api/lifecycle.h"

#include "runtime/collector/apply_settings.h"
#include "runtime/collector/collector.h"
#include "runtime/collector/crash_signal.h"
#include "runtime/collector/daemon_connection.h"
#include "runtime/collector/dump_signal.h"
#include "runtime/process/linking.h"
#include "runtime/process/os.h"
#include "runtime/process/settings.h"
#include "runtime/process/signal_stack.h"
#include "runtime/record/names.h"
#include "runtime/record/writer.h"
#include "runtime/sampling/thread_ends.h"

#include <sys/auxv.h>
#include <unistd.h>

#define STOP_TIMEOUT_NS (800 * NS_PER_MS)
#define EXIT_TIMEOUT_NS (10 * NS_PER_S)

__asm__(".pushsection .note.ringprof, \"a\", %note\n.balign 4\n.long 9, 0, 1\n"
        ".asciz \"" PROTOCOL_NOTE_NAME "\"\n.balign 4\n.popsection");

/* ThreadSanitizer ends a child of a threaded process as soon as it starts a thread. */
extern void __tsan_init(void) __attribute__((weak)); /* NOLINT(bugprone-reserved-identifier) */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    pid_t pid; /* differs in a child that our fork handler has not seen */
    bool is_loaded, has_fork_handlers, has_key, is_forked, is_barred, is_exiting;
    /* Why the collector has not come back after stepping aside. */
    enum { ABSENCE_NONE, ABSENCE_REFUSED, ABSENCE_FILTERED } absence;
    pthread_key_t thread_key;
} lifecycle;

/* The main thread may leave by pthread_exit. The process must then end with the host's last
 * thread, and `exit` must run where the host's descriptors are. So the keeper takes the main
 * thread's place, ends the collector when the time comes, and is the last to go. */
static void *keep(void *unused)
{
    (void)unused;
    writer_become(&writer_sentinels[WRITER_NEVER]);
    os_name_thread(PROC_OWN_THREAD_PREFIX "keep");
    collector_await_last_thread();
    struct lifecycle_guard guard = lifecycle_lock();
    collector_stop(COLLECTOR_RETURN, EXIT_TIMEOUT_NS);
    lifecycle_unlock(guard);
    return NULL;
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    thread_ends_note();
    if ((pid_t)os_tid() != getpid())
        return;
    struct lifecycle_guard guard = lifecycle_lock();
    pthread_t keeper;
    if (collector_is_started() && lifecycle.pid == getpid()) {
        collector_watch_last_thread();
        if (os_spawn(&keeper, keep, NULL) == 0)
            pthread_detach(keeper);
        else
            lifecycle_stop();
    }
    lifecycle_unlock(guard);
}

/* A host that forgets to make its key uses key 0, and must not take away the value of ours. */
static bool make_key(void)
{
    pthread_key_t first;
    if (pthread_key_create(&first, on_thread_exit) != 0)
        return false;
    lifecycle.thread_key = first;
    if (!first && pthread_key_create(&lifecycle.thread_key, on_thread_exit) == 0)
        pthread_key_delete(first);
    return true;
}

static bool watch_main_thread(void)
{
    if ((pid_t)os_tid() != getpid())
        return false;
    if (!lifecycle.has_key)
        lifecycle.has_key = make_key();
    return lifecycle.has_key && pthread_setspecific(lifecycle.thread_key, &lifecycle) == 0;
}

void lifecycle_begin_thread(void)
{
    if (thread_ends_watch() && lifecycle.has_key)
        pthread_setspecific(lifecycle.thread_key, &lifecycle);
}

static void disarm_signals(void)
{
    dump_signal_arm(0);
    crash_signal_arm(false);
}

static void after_fork_in_child(void)
{
    int saved = errno;
    bool was_running = collector_is_started() || lifecycle.absence == ABSENCE_REFUSED;
    pthread_mutex_init(&lock, NULL);
    lifecycle.pid = getpid();
    lifecycle.is_forked = true;
    collector_forget();
    session_wipe();
    lifecycle.is_barred |= !writer_in_child();
    if (!was_running || !settings.follow_forks || __tsan_init || lifecycle_start() != 0) {
        names_close();
        disarm_signals();
    }
    errno = saved;
}

/* For a thread that may be holding the lock already. */
static bool lock_briefly(struct lifecycle_guard *guard)
{
    struct timespec deadline;
    *guard = (struct lifecycle_guard){errno, 0};
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 1;
    return pthread_mutex_timedlock(&lock, &deadline) == 0 &&
           pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard->cancel_state) == 0;
}

bool lifecycle_is_in_own_process(void)
{
    return lifecycle.pid == getpid();
}

int lifecycle_start(void)
{
    if (settings_turned_off_by_environment())
        return -EPERM;
    if (lifecycle.is_barred || lifecycle.is_exiting || lifecycle.pid != getpid())
        return -ENOTSUP;
    int error =
        collector_start((struct collector_options){lifecycle.is_forked, watch_main_thread()});
    if (!error)
        lifecycle.absence = ABSENCE_NONE;
    signal_stack_give();
    session_note_thread();
    /* After the thread has been made: an allocator that set itself up for that has its handlers
     * ahead of ours, and so is usable again by the time that we need it in a child. */
    if (!lifecycle.has_fork_handlers)
        lifecycle.has_fork_handlers =
            pthread_atfork(writer_before_fork, NULL, after_fork_in_child) == 0;
    return error;
}

void lifecycle_stop(void)
{
    if (lifecycle.pid != getpid())
        return;
    if (lifecycle.absence == ABSENCE_REFUSED)
        lifecycle.absence = ABSENCE_NONE;
    if (collector_stop(COLLECTOR_STOP, STOP_TIMEOUT_NS))
        disarm_signals();
}

bool lifecycle_step_aside(struct lifecycle_guard *guard)
{
    /* The caller may be a signal handler that has interrupted the holder of the lock. */
    if (lifecycle.pid != getpid() || !lock_briefly(guard))
        return false;
    if (collector_is_started() && collector_stop(COLLECTOR_STOP, STOP_TIMEOUT_NS))
        return true;
    lifecycle_unlock(*guard);
    return false;
}

void lifecycle_come_back(struct lifecycle_guard guard)
{
    guard.saved_errno = errno;
    /* A process whose children go into another pid namespace cannot start threads, but they can. */
    lifecycle.absence = collector_stopper_has_new_filters() ? ABSENCE_FILTERED : ABSENCE_REFUSED;
    if (lifecycle.absence == ABSENCE_FILTERED || lifecycle_start() != 0)
        disarm_signals();
    lifecycle_unlock(guard);
}

struct change {
    const char *name, *value;
};

static int change_while_running(struct dump dump, const void *argument)
{
    const struct change *change = argument;
    int error = settings_set(change->name, change->value, SOURCE_PROGRAM);
    if (error)
        return error;
    apply_settings(dump.segment);
    /* The daemon learns a host's name when it attaches. */
    if (strcmp(change->name, "dir") == 0 || strcmp(change->name, "name") == 0)
        daemon_connection_say_goodbye(dump, true);
    return 0;
}

/* The cap fixes the layout, so it can change only while nothing has been recorded. */
static int change_memory(const char *value)
{
    uint32_t before = settings.memory_bytes;
    int error = settings_set("memory", value, SOURCE_PROGRAM);
    uint32_t after = settings.memory_bytes;
    if (error || after == before)
        return error;
    settings.memory_bytes = before;
    if (!names_are_unused())
        return -EBUSY;
    bool was_running = collector_is_started();
    lifecycle_stop();
    if (!collector_is_started() && names_are_unused() && session_discard())
        settings.memory_bytes = after;
    error = was_running ? lifecycle_start() : 0;
    return settings.memory_bytes == after ? error : -EBUSY;
}

int lifecycle_set(const char *name, const char *value)
{
    name = settings_find(name);
    if (!name)
        return -ENOENT;
    if (lifecycle.pid != getpid())
        return -ENOTSUP;
    if (strcmp(name, "memory") == 0)
        return change_memory(value);
    int error = collector_is_started() && session_is_running(session_get())
                    ? collector_run(change_while_running, &(struct change){name, value})
                    : settings_set(name, value, SOURCE_PROGRAM);
    signal_stack_give();
    if (error || strcmp(name, "enabled") != 0 || settings_turned_off_by_environment())
        return error;
    if (settings.enabled)
        return lifecycle_start();
    lifecycle_stop();
    return 0;
}

static void load(void)
{
    bool is_privileged = getauxval(AT_SECURE) != 0;
    lifecycle.is_loaded = true;
    lifecycle.pid = getpid();
    settings_load(!is_privileged, linking_is_only_preloaded());
    os_measure_tls();
    daemon_connection_prepare();
    if (is_privileged || lifecycle_start() != 0)
        names_close();
}

struct lifecycle_guard lifecycle_lock(void)
{
    struct lifecycle_guard guard = {errno, 0};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard.cancel_state);
    pthread_mutex_lock(&lock);
    if (!lifecycle.is_loaded)
        load();
    return guard;
}

void lifecycle_unlock(struct lifecycle_guard guard)
{
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(guard.cancel_state, NULL);
    errno = guard.saved_errno;
}

/* The lowest priority that a program may use: before the host's constructors, and after its
 * destructors, also when we are linked statically. */
__attribute__((constructor(101))) static void on_load(void)
{
    lifecycle_unlock(lifecycle_lock());
}

static int write_output(struct dump dump, const void *unused)
{
    (void)unused;
    dump_at_exit(dump);
    return 0;
}

/* Also runs when a plugin that holds the static library is unloaded. */
__attribute__((destructor(101))) static void on_unload(void)
{
    struct lifecycle_guard guard;
    /* `exit` may have been called from a signal handler that interrupted one of our calls. */
    if (lifecycle.pid != getpid() || !lock_briefly(&guard))
        return;
    lifecycle.is_exiting = true;
    crash_signal_await_course();
    if (!collector_is_started() && settings.output[0] && lifecycle.absence != ABSENCE_FILTERED)
        collector_run(write_output, NULL);
    if (collector_stop(COLLECTOR_EXIT, EXIT_TIMEOUT_NS))
        dump_signal_arm(0);
    if (dump_exit_error())
        settings_complain("write", "RINGPROF_OUTPUT", settings.output,
                          strerror(-dump_exit_error()));
    crash_signal_await_course();
    if (lifecycle.has_key)
        pthread_key_delete(lifecycle.thread_key);
    lifecycle_unlock(guard);
}
