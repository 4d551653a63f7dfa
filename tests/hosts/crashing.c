/* Hosts that crash. Each says the id of the thread that will, at its last checkpoint. */
#include "filter.h"
#include "host.h"

#include <dlfcn.h>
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

static NOT_INLINED void dispatch(void (*volatile callback)(void))
{
    callback(); /* NOLINT(clang-analyzer-core.CallAndMessage) */
    goes_on = false;
}

static NOT_INLINED void route(void (*callback)(void))
{
    dispatch(callback);
    goes_on = false;
}

/* null|data: where its function pointer leads, which it says. */
SCENARIO(calls_nowhere)
{
    uintptr_t address = strcmp(text_argument(0), "data") == 0 ? (uintptr_t)&replaced : 0;
    say("%llu", (unsigned long long)address);
    route((void (*)(void))address);
}

static void *crash_by_name(void *how)
{
    if (strstr(how, "scope"))
        call("request", 1);
    if (strstr(how, "kernel"))
        CHECK(pthread_setname_np(pthread_self(), "given") == 0);
    else
        ringprof_thread_name("given, and longer than the kernel's");
    write_nowhere();
    return NULL;
}

/* Words: `kernel` for that way of naming the thread, and `scope` if it has had one before. */
SCENARIO(named_thread_crashes)
{
    pthread_join(spawn(crash_by_name, (void *)text_argument(0)), NULL);
}

static void reraise(int number)
{
    if (strcmp(text_argument(0), "aborts") == 0)
        abort();
    signal(number, SIG_DFL);
    raise(number);
}

/* aborts|raises: what its handler does. It crashes as soon as it has set that. */
SCENARIO(crashes_at_start)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = reraise, .sa_flags = SA_ONSTACK}, NULL);
    write_nowhere();
    goes_on = false;
}

/* A fault that does not recur. */
SCENARIO(queues_fault)
{
    siginfo_t information = {.si_signo = SIGSEGV, .si_code = SEGV_MAPERR};
    syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), SIGSEGV, &information);
}

SCENARIO(faults_under_filter)
{
    CHECK(filter_install("rt_tgsigqueueinfo", 0));
    write_nowhere();
}

static void recover(int number)
{
    siglongjmp(recovery, number);
}

/* Sets a handler that is good for one fault, again and again, over several of the collector's
 * rounds. */
SCENARIO(rearms_handler)
{
    struct sigaction once = {.sa_handler = recover, .sa_flags = (int)SA_RESETHAND};
    const uint64_t until_ns = now_ns() + 4000000000;
    while (now_ns() < until_ns) {
        CHECK(sigaction(SIGSEGV, &once, NULL) == 0);
        if (!sigsetjmp(recovery, 1))
            write_nowhere();
    }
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

/* exits|cleans_up|returns|chains|recovers: what its own handler does, which it sets after the
 * profiler's. */
SCENARIO(handles_crash)
{
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGHUP);
    CHECK(sigaction(SIGSEGV, &action, &replaced) == 0);
    CHECK(replaced.sa_handler == SIG_DFL);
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

/* Gets past the library, as a program does that has it only through a plugin. */
static int sigaction_of_libc(int number, const struct sigaction *action, struct sigaction *before)
{
    int (*call_libc)(int, const struct sigaction *, struct sigaction *);
    Dl_info libc;
    CHECK(dladdr(dlsym(RTLD_NEXT, "abort"), &libc));
    *(void **)&call_libc = dlsym(dlopen(libc.dli_fname, RTLD_NOW | RTLD_NOLOAD), "sigaction");
    return call_libc(number, action, before);
}

/* Calls the handler that it has replaced with one argument. */
SCENARIO(chains_simply)
{
    CHECK(sigaction_of_libc(SIGABRT, &(struct sigaction){.sa_handler = handle_simply}, &replaced) ==
          0);
    replaced_simply = replaced.sa_handler;
    give_up();
}

/* chains: its handler calls the one that the kernel had. */
SCENARIO(insists)
{
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
    CHECK(sigaction_of_libc(SIGSEGV, &action, &replaced) == 0);
    write_nowhere();
}

static char *barrier;

static void open_barrier(int number)
{
    (void)number;
    mprotect(barrier, 1, PROT_READ | PROT_WRITE);
}

/* TIMES: lives on its faults, as a garbage collector does. Then stops at a checkpoint, and crashes
 * if it is told to go on. */
SCENARIO(write_barrier)
{
    barrier = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle_signal(SIGSEGV, open_barrier);
    for (long i = 0; i < number_argument(0); i++) {
        CHECK(mprotect(barrier, 1, PROT_NONE) == 0);
        *(volatile char *)barrier = 1;
    }
    if (checkpoint())
        give_up();
}

/* recovers */
SCENARIO(jumps_out_and_waits)
{
    scenario_handles_crash();
    checkpoint();
}

static void report_and_abort(int number)
{
    (void)number;
    volatile char room[1024] = "reported\n";
    if (write(STDOUT_FILENO, (char *)room, strlen("reported\n")) > 0)
        give_up();
}

/* As Rust's runtime: takes the signal only if it is free, on a stack with room for one frame. */
SCENARIO(reports_if_free)
{
    size_t bytes = 8192;
    char *stack =
        mmap(NULL, 4096 + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(stack, 4096, PROT_NONE) == 0 && sigaction(SIGSEGV, NULL, &replaced) == 0);
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack + 4096, .ss_size = bytes}, NULL) == 0);
    if (replaced.sa_handler == SIG_DFL)
        sigaction(SIGSEGV,
                  &(struct sigaction){.sa_handler = report_and_abort, .sa_flags = SA_ONSTACK},
                  NULL);
    write_nowhere();
}

static void *overflow(void *unused)
{
    recurse("");
    return unused;
}

SCENARIO(overflow_without_scopes)
{
    pthread_join(spawn(overflow, NULL), NULL);
}

/* recovers */
SCENARIO(survives_then_aborts)
{
    scenario_handles_crash();
    give_up();
}

static bool has_crashed;

static void *crash_at_once(void *unused)
{
    set_flag(&has_crashed);
    write_nowhere();
    return unused;
}

/* exit|_exit|abort|trap|term: what it does as soon as it sees the crashed thread wait. Without the
 * library it never sees that. */
SCENARIO(ends_during_crash)
{
    const char *deed = text_argument(0);
    char state[16] = "", path[64];
    call("request", 1);
    pthread_t thread = spawn(crash_at_once, NULL);
    clockid_t clock;
    CHECK(pthread_getcpuclockid(thread, &clock) == 0);
    CHECK(snprintf(path, sizeof path, "/proc/self/task/%u/syscall", ~(unsigned)clock >> 3) > 0);
    while (strtol(state, NULL, 10) != SYS_futex || !is_set(&has_crashed)) {
        FILE *file = fopen(path, "r");
        CHECK(file && fgets(state, sizeof state, file) && fclose(file) == 0);
    }
    if (strcmp(deed, "_exit") == 0)
        _exit(0);
    if (strcmp(deed, "abort") == 0)
        give_up();
    if (strcmp(deed, "exit") != 0)
        kill(getpid(), strcmp(deed, "trap") == 0 ? SIGTRAP : SIGTERM);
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
