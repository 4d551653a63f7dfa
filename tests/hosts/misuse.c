/* Programs that are hard on scopes. */
#include "host.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static jmp_buf back;

static NOT_INLINED void jump_from_inner(void)
{
    RINGPROF_SCOPE("inner");
    longjmp(back, 1);
}

static NOT_INLINED void jump_from_outer(void)
{
    RINGPROF_SCOPE("outer");
    LARGE_FRAME();
    jump_from_inner();
}

/* TURNS */
SCENARIO(longjmp)
{
    RINGPROF_SCOPE("loop");
    for (volatile long turn = number_argument(0); turn > 0; turn--) {
        if (!setjmp(back))
            jump_from_outer();
        call("later", 1);
    }
    checkpoint();
}

SCENARIO(unbalanced)
{
    for (int i = 0; i < 5; i++) {
        RINGPROF_SCOPE("turn");
        RINGPROF_END();
        call("fine", 1);
    }
    for (int i = 0; i < 3; i++) {
        RINGPROF_SCOPE("block");
        RINGPROF_BEGIN("forgotten");
    }
    call("last", 1);
    checkpoint();
}

/* TIMES */
SCENARIO(never_end)
{
    for (long i = number_argument(0); i > 0; i--)
        RINGPROF_BEGIN("leak");
    checkpoint();
}

static long handled;
static bool is_over;

static void on_signal(int number)
{
    (void)number;
    RINGPROF_SCOPE("handler");
    __atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
}

static void on_signal_jump(int number)
{
    (void)number;
    __atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
    longjmp(back, 1);
}

static void *pester(void *victim)
{
    while (!is_set(&is_over)) {
        long before = __atomic_load_n(&handled, __ATOMIC_RELAXED);
        pthread_kill(*(pthread_t *)victim, SIGUSR1);
        while (__atomic_load_n(&handled, __ATOMIC_RELAXED) == before && !is_set(&is_over))
            usleep(20);
    }
    return NULL;
}

static void stop_pestering(pthread_t pest)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    set_flag(&is_over);
    pthread_join(pest, NULL);
}

static NOT_INLINED void empty_scope(void)
{
    RINGPROF_SCOPE("empty");
}

#define ALIAS_BYTES (128 << 10)

/* Records hold stack addresses modulo 64 MiB. By that measure, this stack ends at the caller. */
static NOT_INLINED stack_t aliasing_stack(void)
{
    const size_t period = 64 << 20, bytes = 256 << 10;
    char *room = mmap(NULL, period + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(room != MAP_FAILED);
    size_t offset = ((uintptr_t)__builtin_frame_address(0) - bytes - (uintptr_t)room) % period;
    char *start = room + offset / (size_t)getpagesize() * (size_t)getpagesize();
    CHECK(mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0);
    return (stack_t){.ss_sp = start, .ss_size = bytes};
}

static NOT_INLINED long loop_until_handled(long signals)
{
    RINGPROF_SCOPE("loop");
    long calls = 0;
    for (; __atomic_load_n(&handled, __ATOMIC_RELAXED) < signals; calls++)
        empty_scope();
    return calls;
}

/* So far down that a handler on the aliasing stack seems to be one of the loop's callers. */
static NOT_INLINED long loop_below_handlers(long signals)
{
    volatile char *gap = __builtin_alloca(ALIAS_BYTES);
    gap[0] = 0;
    return loop_until_handled(signals) + gap[0];
}

static void on_signal_begin(int number)
{
    (void)number;
    RINGPROF_BEGIN("handler");
    RINGPROF_END();
    __atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
}

static void on_signal_named(int number)
{
    (void)number;
    RINGPROF_SCOPE_NAMED("handler", 7);
    __atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
}

/* SIGNALS OWN_STACK HANDLER: prints how many calls the loop and the handler made. */
SCENARIO(signal_handlers)
{
    pthread_t self = pthread_self();
    stack_t before, stack = aliasing_stack();
    CHECK(sigaltstack(&stack, &before) == 0);
    void (*const handlers[])(int) = {on_signal, on_signal_begin, on_signal_named, on_signal_begin};
    struct sigaction action = {.sa_handler = handlers[number_argument(2)],
                               .sa_flags = number_argument(1) ? SA_ONSTACK : 0};
    /* The last has run on the thread's own stack too. */
    if (number_argument(2) == 3)
        on_signal_begin(0);
    sigaction(SIGUSR1, &action, NULL);
    pthread_t pest = spawn(pester, &self);
    long calls = loop_below_handlers(number_argument(0));
    stop_pestering(pest);
    sigaltstack(&before, NULL);
    say("%ld %ld", calls, handled);
}

static NOT_INLINED void loop_until_jumped_out_of(void)
{
    RINGPROF_SCOPE("outer");
    if (setjmp(back))
        return;
    ualarm(30 + (useconds_t)(handled % 64), 0);
    for (;;)
        empty_scope();
}

/* SIGNALS: each handler jumps out of whatever it interrupted. */
SCENARIO(jump_out_of_probes)
{
    RINGPROF_SCOPE("loop");
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal_jump, .sa_flags = SA_NODEFER},
              NULL);
    while (__atomic_load_n(&handled, __ATOMIC_RELAXED) < number_argument(0))
        loop_until_jumped_out_of();
    CHECK(ringprof_dump("/dev/null") == 0);
    call("later", 10000);
}

static void *first_probe_in_handler(void *unused)
{
    raise(SIGUSR1);
    return unused;
}

SCENARIO(first_probe_in_handler)
{
    handle_signal(SIGUSR1, on_signal);
    run_threads(100, first_probe_in_handler);
}

/* COUNT: each name once, from one buffer. */
SCENARIO(many_names)
{
    char name[32];
    {
        RINGPROF_SCOPE("all");
        for (long i = number_argument(0); i > 0; i--) {
            snprintf(name, sizeof name, "key %ld", i);
            call(name, 1);
        }
    }
    RINGPROF_SCOPE("constant");
    checkpoint();
}

SCENARIO(odd_names)
{
    static const char *const names[] = {
        "quote\"back\\slash", "new\nline\ttab",    "semi;colon", "\033[31mred",
        "<b>&amp;</b>",       "bad\xff\xc3(bytes", "解析 请求",  "%s%n",
    };
    char long_name[5000];
    ringprof_thread_name("thread\033[2J\xfe");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        call(names[i], 1);
    memset(long_name, 'x', sizeof long_name);
    RINGPROF_SCOPE_NAMED(long_name, sizeof long_name);
    RINGPROF_SCOPE_NAMED("zero\0byte", 9);
    RINGPROF_SCOPE_NAMED(NULL, 0);
    checkpoint();
}

static pthread_key_t late_key;

static void probe_late(void *unused)
{
    (void)unused;
    call("destructor", 1);
}

static void *live_briefly(void *index)
{
    ringprof_thread_name(*(long *)index % 2 ? "odd" : "even");
    pthread_setspecific(late_key, index);
    RINGPROF_SCOPE("brief");
    return NULL;
}

/* THREADS: that many again after each checkpoint, four at a time. */
SCENARIO(short_threads)
{
    pthread_key_create(&late_key, probe_late);
    do {
        for (long left = number_argument(0); left > 0; left -= 4) {
            run_threads(4, live_briefly);
            /* This waits for the collector, so that how far it lags does not decide the result. */
            if (left % 200 == 0)
                ringprof_set("fork", "on");
        }
    } while (checkpoint());
}

static void *live_as(void *name)
{
    ringprof_thread_name(name);
    call(name, 1);
    say("%ld", syscall(SYS_gettid));
    if (strcmp(name, "second") == 0)
        checkpoint();
    return NULL;
}

/* In a pid namespace of its own, where it may choose the next id. Prints both threads' ids. */
SCENARIO(reuse_thread_id)
{
    for (int turn = 0; turn < 2; turn++) {
        while (syscall(SYS_tgkill, getpid(), 500, 0) == 0)
            usleep(1000);
        int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
        CHECK(fd >= 0 && write(fd, "499", 3) == 3);
        close(fd);
        pthread_join(spawn(live_as, turn ? "second" : "first"), NULL);
    }
}

static void *dump_into_pipe(void *unused)
{
    ringprof_dump("full");
    return unused;
}

/* CALLS: made inside nested scopes while the collector is stuck writing to a full pipe. */
SCENARIO(starved)
{
    char bytes[4096] = "";
    CHECK(mkfifo("full", 0600) == 0);
    int pipe = open("full", O_RDWR | O_NONBLOCK), watch = inotify_init();
    while (write(pipe, bytes, sizeof bytes) > 0)
        continue;
    CHECK(inotify_add_watch(watch, "full", IN_OPEN) >= 0);
    RINGPROF_SCOPE("before");
    pthread_t dumper = spawn(dump_into_pipe, NULL);
    CHECK(read(watch, bytes, sizeof bytes) > 0);
    {
        RINGPROF_SCOPE("admitted");
        call("flood", number_argument(0));
    }
    RINGPROF_SCOPE("refused");
    call("flood", 1000);
    checkpoint();
    while (pthread_tryjoin_np(dumper, NULL) != 0) {
        if (read(pipe, bytes, sizeof bytes) < 0)
            usleep(1000);
    }
    CHECK(ringprof_dump("/dev/null") == 0);
    call("afterwards", 10);
}
