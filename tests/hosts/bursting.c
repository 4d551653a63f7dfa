/* No scopes. Works in bursts of many short calls, and sleeps in between, until it has had two
 * seconds of CPU time. Then it prints its bursts, its steps, and the CPU time of those.
 * With an argument, it first makes steps until a line comes, and then bursts on a new thread. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define STEPS 15000

static volatile unsigned long sink = 2;
static long steps_ns;

static long cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static KEPT void step(void)
{
    for (int i = 0; i < 200; i++)
        sink = sink * 3 + 1;
}

static KEPT void burst(void)
{
    long start_ns = cpu_ns();
    for (int i = 0; i < STEPS; i++)
        step();
    steps_ns += cpu_ns() - start_ns;
}

static KEPT void nap(void)
{
    usleep(5000);
    sink = 2; /* or that would be a tail call, which ends this one first */
}

static void *serve(void *unused)
{
    long bursts = 0;
    for (; steps_ns < 2000000000; bursts++) {
        burst();
        nap();
    }
    printf("%ld %ld %ld\n", bursts, bursts * STEPS, steps_ns);
    return unused;
}

int main(int count, char **arguments)
{
    pthread_t thread;
    (void)arguments;
    if (count == 1)
        return serve(NULL) != NULL;
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0)
        burst();
    steps_ns = 0;
    return pthread_create(&thread, NULL, serve, NULL) || pthread_join(thread, NULL);
}
