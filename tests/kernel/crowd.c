/* A server that knows nothing of ringprof. Usage: crowd THREADS WORKERS SPIN_MS
 *
 * It starts that many threads and forked workers, and prints "ready". Every other one is named
 * busy-N, and spins from the end of standard input; the rest stay blocked. Once each busy one has
 * used SPIN_MS of CPU time, and while all still run, it prints locked_report() and ends. */
#include "locked.h"

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TASKS = 256 };

struct shared {
    sem_t started, may_spin, has_spun, may_end;
    atomic_bool is_ending;
};

static struct shared *shared;
static long spin_ms;

static void post(sem_t *semaphore, long times)
{
    while (times--)
        sem_post(semaphore);
}

static void take(sem_t *semaphore, long times)
{
    while (times--)
        if (sem_wait(semaphore))
            err(1, "sem_wait");
}

static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((noinline)) static void spin(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

static void *task(void *argument)
{
    int number = (int)(intptr_t)argument;
    bool is_busy = number % 2 == 0;
    char name[16];
    snprintf(name, sizeof name, "%s-%hhu", is_busy ? "busy" : "idle", (unsigned char)number);
    prctl(PR_SET_NAME, name);
    post(&shared->started, 1);
    if (is_busy) {
        take(&shared->may_spin, 1);
        for (long until_ms = cpu_ms() + spin_ms; cpu_ms() < until_ms;)
            spin();
        post(&shared->has_spun, 1);
        while (!atomic_load(&shared->is_ending))
            spin();
    }
    take(&shared->may_end, 1);
    return NULL;
}

static void start_worker(intptr_t number)
{
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        task((void *)number);
        exit(0);
    }
}

int main(int count, char **arguments)
{
    long threads = count == 4 ? strtol(arguments[1], NULL, 10) : -1;
    long workers = count == 4 ? strtol(arguments[2], NULL, 10) : -1;
    if (threads < 0 || workers < 0 || threads > MAX_TASKS - workers)
        errx(2, "usage: crowd THREADS WORKERS SPIN_MS, with at most %d tasks", MAX_TASKS);
    spin_ms = strtol(arguments[3], NULL, 10);
    long tasks = threads + workers, busy = (tasks + 1) / 2;

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED || sem_init(&shared->started, 1, 0) ||
        sem_init(&shared->may_spin, 1, 0) || sem_init(&shared->has_spun, 1, 0) ||
        sem_init(&shared->may_end, 1, 0))
        err(1, "making the semaphores");
    pthread_t ids[MAX_TASKS];
    for (intptr_t i = threads; i < tasks; i++)
        start_worker(i);
    for (intptr_t i = 0; i < threads; i++)
        if ((errno = pthread_create(&ids[i], NULL, task, (void *)i)))
            err(1, "pthread_create");
    take(&shared->started, tasks);
    puts("ready");
    fflush(stdout);

    while (getchar() != EOF)
        continue;
    post(&shared->may_spin, busy);
    take(&shared->has_spun, busy);
    locked_report();

    atomic_store(&shared->is_ending, true);
    post(&shared->may_end, tasks);
    for (long i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
    for (int status; workers--;)
        if (wait(&status) < 0 || status)
            errx(1, "a worker failed");
    return 0;
}
