#include "truthful.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS 100000

static double rounds_per_ns;

static __attribute__((noinline)) void compute(uint64_t rounds)
{
    for (uint64_t value = rounds; rounds--;) {
        value *= value;
        __asm__ __volatile__("" : "+r"(value));
    }
}

uint64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void clock_start(unsigned seed)
{
    (void)seed;
    for (int try = 0; try < 10; try++) {
        uint64_t start_ns = clock_now_ns();
        compute(ROUNDS);
        double rate = ROUNDS / (double)(clock_now_ns() - start_ns);
        rounds_per_ns = rate > rounds_per_ns ? rate : rounds_per_ns;
    }
}

/* A fixed amount of work. Spinning up to a deadline would swallow the machine's interruptions. */
void clock_work(uint64_t ns)
{
    compute((uint64_t)((double)ns * rounds_per_ns));
}

void clock_sleep(uint64_t ns)
{
    nanosleep(&(struct timespec){0, (long)ns}, NULL);
}

static void *compete(void *unused)
{
    while (clock_now_ns())
        continue;
    return unused;
}

void clock_add_rival(void)
{
    cpu_set_t core;
    pthread_t rival;
    CPU_ZERO(&core);
    CPU_SET((size_t)sched_getcpu(), &core);
    if (sched_setaffinity(0, sizeof core, &core) != 0 ||
        pthread_create(&rival, NULL, compete, NULL) != 0)
        abort();
}
