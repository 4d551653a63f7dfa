/* What a server can see of, and do to, its own process. */
#include "host.h"

#include <dirent.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

static void use_everything(void)
{
    ringprof_thread_name("main");
    call("work", 100000);
    ringprof_set("budget", "50%");
    ringprof_dump("/dev/null");
    ringprof_dump("/no/such/folder/file");
}

/* Prints what must be the same with and without profiling. */
SCENARIO(describe_self)
{
    errno = EDOM;
    use_everything();
    say("errno %d", errno);

    sigset_t mask;
    struct sigaction action;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number <= SIGRTMAX; number++) {
        if ((number < 32 || number >= SIGRTMIN) && sigaction(number, NULL, &action) == 0)
            say("signal %d: %d %d", number, action.sa_handler == SIG_DFL,
                sigismember(&mask, number));
    }
    int open_count = 0;
    for (int fd = 0; fd < 1024; fd++)
        open_count += fcntl(fd, F_GETFD) >= 0;
    say("descriptors %d, next %d", open_count, dup(0));

    char text[4096];
    struct rlimit files;
    int variables = 0;
    while (environ[variables])
        variables++;
    getrlimit(RLIMIT_NOFILE, &files);
    CHECK(pthread_getname_np(pthread_self(), text, sizeof text) == 0);
    say("name %s", text);
    say("folder %.200s, umask %o", getcwd(text, sizeof text), umask(0));
    say("variables %d, files %ld, alarm %u", variables, (long)files.rlim_cur, alarm(0));
    say("locale %s, random %ld, rounding %d", setlocale(LC_ALL, NULL), random(), fegetround());
    say("children %d, priority %d", wait(NULL), getpriority(PRIO_PROCESS, 0));
}

/* Closes everything, and then holds files under every number that we might have had. */
SCENARIO(close_everything)
{
    enum { FILES = 1000 };
    struct stat status;
    call("work", 1);
    checkpoint();
    for (int fd = 3; fd < 4096; fd++)
        close(fd);
    CHECK(open("mine", O_RDWR | O_CREAT, 0600) == 3);
    for (int fd = 4; fd < FILES; fd++)
        CHECK(dup(3) == fd);
    call("work", 1);
    checkpoint();
    CHECK(ringprof_dump("closed.ringprof") == 0);
    ringprof_stop();
    for (int fd = 3; fd < FILES; fd++)
        CHECK(fstat(fd, &status) == 0 && status.st_size == 0 && S_ISREG(status.st_mode));
}

/* The test must see its end of the pipe close while we run on. */
SCENARIO(close_output)
{
    char byte;
    call("work", 1);
    close(STDOUT_FILENO);
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
}

/* A signal that the host blocks, to wait for it, must not land on the collector. */
SCENARIO(sigwait)
{
    sigset_t signals;
    int number = 0;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    for (int i = 0; i < 100; i++) {
        int sent = i % 2 ? SIGTERM : SIGUSR2;
        kill(getpid(), sent);
        CHECK(ringprof_dump("/dev/null") == 0);
        CHECK(sigwait(&signals, &number) == 0 && number == sent);
    }
}

static void say_caught(int number)
{
    (void)number;
    CHECK(write(STDOUT_FILENO, "caught\n", 7) == 7);
}

SCENARIO(take_signal)
{
    handle_signal(SIGUSR2, say_caught);
    call("work", 1);
    checkpoint();
    ringprof_stop();
    raise(SIGUSR2);
}

static void *wait_to_be_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    RINGPROF_SCOPE("cancelled");
    call("work", 2000);
    ringprof_dump("/dev/null");
    call("survived", 1);
    pthread_testcancel();
    call("too late", 1);
    return unused;
}

/* None of our calls is a cancellation point. */
SCENARIO(cancel)
{
    run_threads(3, wait_to_be_cancelled);
    CHECK(ringprof_dump("/dev/null") == 0);
}

static void *use_small_stack(void *unused)
{
    use_everything();
    return unused;
}

SCENARIO(small_stack)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, (size_t)sysconf(_SC_THREAD_STACK_MIN)) == 0);
    CHECK(pthread_create(&thread, &attributes, use_small_stack, NULL) == 0);
    pthread_join(thread, NULL);
}

SCENARIO(lock_memory)
{
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    call("work", 1000);
    checkpoint();
}

/* UID */
SCENARIO(drop_privileges)
{
    call("work", 1);
    CHECK(setgid((gid_t)number_argument(0)) == 0 && setuid((uid_t)number_argument(0)) == 0);
    do
        call("work", 1);
    while (checkpoint());
}

/* FOLDER */
SCENARIO(chroot)
{
    call("work", 1);
    CHECK(chroot(text_argument(0)) == 0 && chdir("/") == 0);
    do
        call("work", 1);
    while (checkpoint());
}

/* As nginx does, to show a title in `ps`. */
SCENARIO(wipe_environment)
{
    for (char **variable = environ; *variable; variable++)
        memset(*variable, 0, strlen(*variable));
    memset(program_invocation_name, 'x', strlen(program_invocation_name));
    CHECK(chdir("/") == 0);
    pid_t child = fork();
    if (child == 0) {
        call("work", 1);
        say("%d", getpid());
        checkpoint();
        _exit(0);
    }
    reap(child);
}

/* The kernel refuses a new user namespace to a process that has a second thread. */
/* Everything that makes the library call the kernel, for the list in the manual. */
SCENARIO(tour)
{
    ringprof_set("sample", "997");
    use_everything();
    spin_ns(20000000);
    raise(SIGUSR2);
    ringprof_dump("tour.ringprof");
    checkpoint();
    ringprof_stop();
    ringprof_start();
    pid_t child = fork();
    if (child == 0) {
        use_everything();
        exit(0);
    }
    reap(child);
    pthread_exit(NULL);
}
