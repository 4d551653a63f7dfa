/* Hosts that guard themselves, or want the processor or a signal to themselves. */
#include "filter.h"
#include "host.h"

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

static void burn_ms(long ms)
{
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;) {
        RINGPROF_SCOPE("burn");
        spin_ns(1000000);
    }
}

static void on_child(int number)
{
    (void)number;
    _exit(9);
}

/* CALLS ALL-THREADS: adds a filter after the start, and works between checkpoints. */
SCENARIO(filters_itself)
{
    char name[32];
    /* So that its last snapshot takes a while, and fills a pipe. */
    for (int i = 0; strcmp(text_argument(0), "openat") == 0 && i < 5000; i++) {
        snprintf(name, sizeof name, "name %d", i);
        call(name, 1);
    }
    handle_signal(SIGCHLD, on_child);
    CHECK(filter_install(text_argument(0), number_argument(1) ? FILTER_ALL_THREADS : 0));
    while (checkpoint())
        burn_ms(100);
    siginfo_t child;
    CHECK(waitid(P_ALL, 0, &child, WEXITED | WNOHANG) < 0 && errno == ECHILD);
}

/* Says "ready" before the filter too, and afterwards runs code that no sample has seen. */
SCENARIO(filters_itself_later)
{
    char text[64];
    burn_ms(50);
    checkpoint();
    CHECK(filter_install(text_argument(0), FILTER_ALL_THREADS));
    do {
        for (int i = 0; i < 200000; i++)
            snprintf(text, sizeof text, "%g", strtod("1.25e7", NULL) * i);
    } while (checkpoint());
}

static volatile sig_atomic_t strays;

static void count_stray(int number)
{
    (void)number;
    strays++;
}

/* Prints how often its own handler ran. */
SCENARIO(takes_sigurg)
{
    burn_ms(50);
    checkpoint();
    handle_signal(SIGURG, count_stray);
    while (checkpoint())
        burn_ms(100);
    say("%d", (int)strays);
}

static void *spin_for_ever(void *has_begun)
{
    for (set_flag(has_begun);;)
        continue;
    return NULL;
}

/* Run it on one core, with a real-time priority above 1. */
SCENARIO(exits_beside_a_spinner)
{
    static bool has_begun;
    call("work", 1);
    checkpoint();
    pthread_t spinner = spawn(spin_for_ever, &has_begun);
    CHECK(pthread_setschedparam(spinner, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) ==
          0);
    while (!is_set(&has_begun))
        usleep(1000);
}

static void *set_key_zero(void *index)
{
    pthread_setspecific(0, index);
    return NULL;
}

/* Prints how many threads are left after threads have used a key that nobody made. */
SCENARIO(uses_key_zero)
{
    int count = 0;
    set_key_zero(NULL);
    run_threads(20, set_key_zero);
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        count += entry->d_name[0] != '.';
    CHECK(threads && closedir(threads) == 0);
    say("%d", count);
    checkpoint();
    pthread_exit(NULL);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void *start_threads_under_a_filter(void *unused)
{
    CHECK(filter_install("clock_gettime", 0));
    while (checkpoint())
        run_threads(5, do_nothing);
    return unused;
}

SCENARIO(threads_end_under_their_own_filter)
{
    run_threads(1, start_threads_under_a_filter);
}
