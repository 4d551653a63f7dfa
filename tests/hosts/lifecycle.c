/* The ways in which servers fork, stop, exit and die. */
#include "host.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static bool has_begun, is_over;

static void *record_until_over(void *unused)
{
    set_flag(&has_begun);
    while (!is_set(&is_over)) {
        RINGPROF_SCOPE("background");
        RINGPROF_BEGIN("begun");
        call("named", 1);
        RINGPROF_END();
    }
    return unused;
}

/* CHILDREN: prints each one's pid. */
SCENARIO(fork)
{
    pthread_t background = spawn(record_until_over, NULL);
    /* A thread that is starting holds locks of ASan's, which stay taken in the child. */
    while (!is_set(&has_begun))
        usleep(100);
    call("parent", 2);
    for (long i = number_argument(0); i > 0; i--) {
        pid_t child;
        {
            RINGPROF_SCOPE("inherited");
            RINGPROF_BEGIN("inherited by hand");
            child = fork();
            RINGPROF_END();
        }
        if (child == 0) {
            call("child", 5);
            exit(0);
        }
        reap(child);
        say("%d", child);
    }
    set_flag(&is_over);
    pthread_join(background, NULL);
}

SCENARIO(daemonize)
{
    call("parent", 1);
    CHECK(daemon(0, 1) == 0);
    call("child", 5);
    say("%d", getpid());
    checkpoint();
}

/* Prints the child's number of threads. */
SCENARIO(count_threads_in_child)
{
    pid_t child = fork();
    if (child == 0) {
        char line[256];
        call("child", 1);
        FILE *status = fopen("/proc/self/status", "r");
        while (fgets(line, sizeof line, status) && strncmp(line, "Threads:", 8) != 0)
            continue;
        say("%ld", strtol(line + 8, NULL, 10));
        _exit(0);
    }
    reap(child);
}

SCENARIO(silent_child)
{
    call("parent", 1);
    pid_t child = fork();
    if (child == 0) {
        say("%d", getpid());
        checkpoint();
        call("child", 1);
        checkpoint();
        exit(0);
    }
    reap(child);
}

SCENARIO(raw_clone)
{
    pid_t child;
    {
        RINGPROF_SCOPE("around");
        call("work", 1);
        child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    }
    if (child == 0) {
        call("work", 100000);
        RINGPROF_BEGIN("begun");
        RINGPROF_END();
        CHECK(ringprof_dump(NULL) < 0);
        exit(0);
    }
    reap(child);
}

SCENARIO(spawn)
{
    RINGPROF_SCOPE("around");
    pid_t child;
    char *arguments[] = {"sh", "-c", "test \"$(ls /proc/$$/fd | sort -n | tail -1)\" -lt 20", NULL};
    for (int i = 0; i < 20; i++) {
        CHECK(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ) == 0);
        reap(child);
        call("work", 1);
    }
    CHECK(wait(NULL) == -1 && errno == ECHILD);
}

static volatile sig_atomic_t is_child, forks;

static void fork_in_handler(int number)
{
    (void)number;
    pid_t child = fork();
    if (child == 0)
        is_child = true;
    else
        reap(child);
    forks++;
}

/* FORKS: from a timer's handler, which mostly interrupts a probe. Prints the parent's calls. */
SCENARIO(fork_in_handler)
{
    long calls = 0;
    handle_signal(SIGALRM, fork_in_handler);
    for (long wanted = number_argument(0); forks < wanted && !is_child;) {
        sig_atomic_t before = forks;
        ualarm(200, 0);
        for (; forks == before; calls++) {
            RINGPROF_SCOPE("work");
        }
    }
    if (is_child) {
        call("child", 2000);
        _exit(0);
    }
    say("%ld", calls);
}

/* WORKERS CALLS: replaces all of them after each checkpoint. */
SCENARIO(prefork)
{
    pid_t workers[64];
    long count = number_argument(0);
    int hold[2], done[2];
    char byte = 0;
    for (bool goes_on = true; goes_on;) {
        CHECK(count <= 64 && pipe(hold) == 0 && pipe(done) == 0);
        for (long i = 0; i < count; i++) {
            if ((workers[i] = fork()) == 0) {
                close(hold[1]);
                call("request", number_argument(1));
                CHECK(write(done[1], &byte, 1) == 1 && read(hold[0], &byte, 1) == 0);
                i % 2 ? exit(0) : _exit(0);
            }
            CHECK(read(done[0], &byte, 1) == 1);
        }
        goes_on = checkpoint();
        for (int i = 0; i < 2; i++)
            CHECK(close(hold[i]) == 0 && close(done[i]) == 0);
        for (long i = 0; i < count; i++)
            reap(workers[i]);
    }
}

/* TURNS: prints the longest that a stop took, in ms. */
SCENARIO(stop_and_start)
{
    uint64_t longest_ns = 0;
    ringprof_stop();
    CHECK(ringprof_start() == 0);
    pthread_t threads[] = {spawn(record_until_over, NULL), spawn(record_until_over, NULL)};
    for (long i = number_argument(0); i > 0; i--) {
        call("running", 1);
        CHECK(ringprof_dump("/dev/null") == 0);
        uint64_t start_ns = now_ns();
        ringprof_stop();
        longest_ns = now_ns() - start_ns > longest_ns ? now_ns() - start_ns : longest_ns;
        call("stopped", 1);
        CHECK(ringprof_start() == 0);
    }
    set_flag(&is_over);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    say("%llu", (unsigned long long)longest_ns / 1000000);
    checkpoint();
}

SCENARIO(stopped)
{
    call("work", 4);
    ringprof_stop();
    CHECK(ringprof_dump("stopped.ringprof") == 0);
    checkpoint();
    CHECK(ringprof_start() == 0);
    call("work", 1);
    checkpoint();
}

static void *outlive_main(void *unused)
{
    checkpoint();
    call("work", 1);
    printf("buffered\n");
    return unused;
}

static void *exit_from_thread(void *unused)
{
    (void)unused;
    exit(7);
}

static void exit_from_handler(int number)
{
    (void)number;
    exit(7);
}

/* HOW: leaves from inside a scope, after a checkpoint. */
SCENARIO(leave)
{
    const char *how = text_argument(0);
    call("work", 3);
    RINGPROF_SCOPE("leaving");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (strcmp(how, "pthread_exit") == 0) {
        pthread_detach(spawn(outlive_main, NULL));
        pthread_exit(NULL);
    }
    checkpoint();
    if (strcmp(how, "exit_while_recording") == 0) {
        pthread_detach(spawn(record_until_over, NULL));
        exit(7);
    }
    if (strcmp(how, "exit_from_thread") == 0) {
        pthread_detach(spawn(exit_from_thread, NULL));
        pause();
    }
    handle_signal(SIGTERM, exit_from_handler);
    if (strcmp(how, "exit_from_handler") == 0)
        raise(SIGTERM);
    if (strcmp(how, "_exit") == 0)
        _exit(7);
    if (strcmp(how, "exec") == 0)
        execlp("sh", "sh", "-c", "echo ready; read -r line; exit 7", NULL);
    if (strcmp(how, "abort") == 0)
        abort();
    CHECK(strcmp(how, "segfault") == 0);
    signal(SIGSEGV, SIG_DFL);
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

static volatile uint64_t *counters;
static pthread_barrier_t all_started;

static NOT_INLINED void step(uint64_t turn)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g"};
    RINGPROF_SCOPE("step");
    if (turn % 3 == 0)
        call(names[turn % 7], 1);
}

static void *count_steps(void *index)
{
    char name[16];
    long which = *(long *)index;
    snprintf(name, sizeof name, "%ld", which);
    ringprof_thread_name(name);
    RINGPROF_SCOPE("run");
    for (uint64_t turn = 1;; turn++) {
        step(turn);
        counters[which * 8] = turn;
        if (turn == 300 && pthread_barrier_wait(&all_started) != 0)
            say("ready");
    }
    return NULL;
}

/* THREADS FILE: each thread keeps its count of finished steps at 64 times its index. */
SCENARIO(busy)
{
    int fd = open(text_argument(1), O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(fd >= 0 && ftruncate(fd, 4096) == 0);
    counters = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    pthread_barrier_init(&all_started, NULL, (unsigned)number_argument(0));
    run_threads(number_argument(0), count_steps);
}

/* Uses memory until the kernel kills it. */
SCENARIO(eat_memory)
{
    call("work", 3);
    checkpoint();
    RINGPROF_SCOPE("eating");
    for (int i = 0; i < 1024; i++)
        CHECK(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
}
