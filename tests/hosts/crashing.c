/* Hosts that crash. Each says the id of the thread that will, at its last checkpoint. */
#include "host.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static int *volatile nowhere = (int *)0x18;
static volatile bool goes_on = true;
static sigjmp_buf recovery;
static struct sigaction replaced;

static NOT_INLINED void write_nowhere(void)
{
    *nowhere = 1;
}

static NOT_INLINED void give_up(void)
{
    if (goes_on)
        abort();
}

static NOT_INLINED int recurse(const volatile char *outer) /* NOLINT(misc-no-recursion) */
{
    volatile char room[200] = {outer[0]};
    return goes_on ? recurse(room) + room[1] : 0;
}

static NOT_INLINED void *serve_and_crash(void *how)
{
    RINGPROF_SCOPE("request");
    say("%d", (int)syscall(SYS_gettid));
    checkpoint();
    if (strcmp(how, "segv") == 0)
        write_nowhere();
    else if (strcmp(how, "abort") == 0)
        give_up();
    else
        recurse("");
    return NULL;
}

/* segv|abort|overflow main|thread */
SCENARIO(crash)
{
    if (strcmp(text_argument(1), "main") == 0)
        serve_and_crash((void *)text_argument(0));
    else
        pthread_join(spawn(serve_and_crash, (void *)text_argument(0)), NULL);
}

static void handle(int number, siginfo_t *information, void *context)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    say("%d %d %p %d", number, information->si_code, information->si_addr,
        sigismember(&blocked, SIGHUP));
    if (strcmp(text_argument(0), "exits") == 0)
        _exit(42);
    if (strcmp(text_argument(0), "cleans_up") == 0)
        exit(43); /* NOLINT(bugprone-signal-handler,cert-sig30-c): as servers do */
    if (strcmp(text_argument(0), "recovers") == 0)
        siglongjmp(recovery, 1);
    if (strcmp(text_argument(0), "chains") == 0 && replaced.sa_handler != SIG_DFL)
        replaced.sa_sigaction(number, information, context);
    else
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static bool is_in_front(void)
{
    struct sigaction present;
    return sigaction(SIGSEGV, NULL, &present) == 0 && present.sa_sigaction == handle;
}

static void await_profilers_handler(void)
{
    while (getenv("RINGPROF_CRASH") && is_in_front())
        usleep(10000);
}

/* exits|cleans_up|returns|chains|recovers: what its own handler does, which it sets after the
 * profiler's. */
SCENARIO(handles_crash)
{
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGHUP);
    CHECK(sigaction(SIGSEGV, &action, &replaced) == 0);
    await_profilers_handler();
    for (volatile int turn = 0; turn < 3; turn++) {
        if (!sigsetjmp(recovery, 1))
            write_nowhere();
    }
}

static void (*replaced_simply)(int);

static void handle_simply(int number)
{
    if (replaced_simply != SIG_DFL)
        replaced_simply(number);
    _exit(42);
}

/* Calls the handler that it has replaced with one argument. */
SCENARIO(chains_simply)
{
    replaced_simply = signal(SIGABRT, handle_simply);
    give_up();
}

/* chains: puts its handler back whenever it finds another, which that then calls. */
SCENARIO(insists)
{
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, &replaced) == 0);
    await_profilers_handler();
    if (!is_in_front())
        CHECK(sigaction(SIGSEGV, &action, &replaced) == 0);
    write_nowhere();
}

/* recovers */
SCENARIO(survives_then_aborts)
{
    scenario_handles_crash();
    give_up();
}

static void *crash_at_once(void *unused)
{
    write_nowhere();
    return unused;
}

/* Exits while the thread that has crashed waits for the collector. */
SCENARIO(exits_during_crash)
{
    char state[16] = "";
    call("request", 1);
    pthread_t thread = spawn(crash_at_once, NULL);
    clockid_t clock;
    CHECK(pthread_getcpuclockid(thread, &clock) == 0);
    char path[64];
    CHECK(snprintf(path, sizeof path, "/proc/self/task/%u/syscall", ~(unsigned)clock >> 3) > 0);
    while (strtol(state, NULL, 10) != SYS_futex) {
        FILE *file = fopen(path, "r");
        CHECK(file && fgets(state, sizeof state, file) && fclose(file) == 0);
    }
}

static void *use_profiler(void *unused)
{
    call("request", 1);
    CHECK(ringprof_set("budget", "5%") == 0);
    return unused;
}

/* Stops at a checkpoint before and after 200 threads, with all of its memory locked. */
SCENARIO(locked_threads)
{
    CHECK(mlockall(MCL_FUTURE) == 0);
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < 200; i++)
            pthread_join(spawn(use_profiler, NULL), NULL);
        checkpoint();
    }
}
