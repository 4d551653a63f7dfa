/* WHAT: work and waits that a sampler easily misses. It does not link the library. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define MS 1000000LL

static long long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void burn(long long ns)
{
    for (ns += clock_ns(CLOCK_THREAD_CPUTIME_ID); clock_ns(CLOCK_THREAD_CPUTIME_ID) < ns;) {
        for (volatile int i = 0; i < 20000; i = i + 1) {
        }
    }
}

static void checkpoint(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

static pthread_t spawn(void *(*run)(void *), long argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, (void *)argument) != 0)
        abort();
    return thread;
}

static APART void take(void)
{
    burn(MS);
}

static APART void *handle(void *is_endless)
{
    do
        burn(4 * MS);
    while (is_endless);
    return NULL;
}

static void compute(void)
{
    checkpoint();
    burn(2000 * MS);
    printf("%lld\n", clock_ns(CLOCK_THREAD_CPUTIME_ID));
    fflush(stdout);
    getchar();
}

static void threads(void)
{
    checkpoint();
    for (int i = 0; i < 400; i++) {
        take();
        pthread_join(spawn(handle, 0), NULL);
    }
}

static void children(void)
{
    checkpoint();
    for (int i = 0; i < 400; i++) {
        take();
        if (!fork())
            _exit(handle(NULL) != NULL);
        wait(NULL);
    }
}

static void *volatile kept;

#define ENDING(name, ending)        \
    static APART void name(void)    \
    {                               \
        for (int i = 0; i < 4; i++) \
            kept = malloc(8 << 20); \
        burn(300 * MS);             \
        ending;                     \
        abort();                    \
    }
ENDING(then_exit, exit(0))
ENDING(then_exit_at_once, _exit(0))
ENDING(then_die, raise(SIGKILL))

static void abrupt(void)
{
    void (*const endings[])(void) = {then_exit, then_exit_at_once, then_die};
    for (int i = 0; i < 3; i++) {
        if (!fork())
            endings[i]();
    }
    while (wait(NULL) > 0) {
    }
}

static void brief(void)
{
    burn(900 * MS);
}

static void briefer(void)
{
    burn(100 * MS);
}

static APART void await_lock(void)
{
    getchar();
}

static void quiet(void)
{
    checkpoint();
    for (int i = 0; i < 5; i++) {
        if (!fork()) {
            await_lock();
            _exit(0);
        }
    }
    checkpoint();
    while (wait(NULL) > 0) {
    }
}

static void leaderless(void)
{
    spawn(handle, 1);
    puts("ready");
    fflush(stdout);
    pthread_exit(NULL);
}

static void *connection(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "conn-%d", (int)(intptr_t)number);
    prctl(PR_SET_NAME, name);
    usleep(200000);
    return NULL;
}

static void counted(void)
{
    pthread_t all[100];
    for (long round = 0; round < 10; round++) {
        for (long i = 0; i < 100; i++)
            all[i] = spawn(connection, 100 * round + i);
        for (int i = 0; i < 100; i++)
            pthread_join(all[i], NULL);
    }
}

static long long unblocked_ns(void)
{
    char text[80] = "", *rest;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || !fgets(text, sizeof text, file))
        abort();
    fclose(file);
    long long ns = strtoll(text, &rest, 10);
    return ns + strtoll(rest, NULL, 10);
}

/* Says for how long it was blocked. */
static void fleeting(void)
{
    long long start_ns = clock_ns(CLOCK_MONOTONIC) - unblocked_ns();
    prctl(PR_SET_TIMERSLACK, 1UL);
    for (int i = 0; i < 30000; i++)
        nanosleep(&(struct timespec){0, 30000}, NULL);
    printf("blocked %lld\n", clock_ns(CLOCK_MONOTONIC) - unblocked_ns() - start_ns);
}

static inline __attribute__((always_inline)) void wait_for_ever(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_cond_wait(&never, &mutex);
}

static APART void await_work(void)
{
    wait_for_ever();
}

static APART void await_backend(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth)
        await_backend(depth - 1);
    wait_for_ever();
}

static void *be_in_pool(void *is_at_work)
{
    if (is_at_work)
        await_backend(1);
    await_work();
    return NULL;
}

static void pool(void)
{
    for (int i = 0; i < 8; i++)
        spawn(be_in_pool, i < 3);
    checkpoint();
}

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

static void *compute_when_told(void *unused)
{
    checkpoint();
    burn(2500 * MS);
    return unused;
}

/* More threads than an ordinary user can lock memory for, of which the last is the busy one. */
static void crowd(void)
{
    for (int i = 0; i < 1500; i++)
        spawn(sleep_for_ever, 0);
    pthread_join(spawn(compute_when_told, 0), NULL);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } all[] = {{"compute", compute},       {"threads", threads},
               {"children", children},     {"quiet", quiet},
               {"leaderless", leaderless}, {"counted", counted},
               {"fleeting", fleeting},     {"pool", pool},
               {"crowd", crowd},           {"abrupt", abrupt},
               {"brief", brief},           {"briefer", briefer}};
    for (size_t i = 0; count > 1 && i < sizeof all / sizeof *all; i++) {
        if (strcmp(all[i].name, arguments[1]) == 0)
            all[i].run();
    }
    return 0;
}
