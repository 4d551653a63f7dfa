/* Takes the place of libc's clocks, for the library too, which needs RINGPROF_CLOCK=monotonic. Time
 * passes only in the main thread: when it works or sleeps, and when a probe reads the clock. Now
 * and then its work is interrupted, as on a busy machine. The collector runs every 20 ms of that
 * time. */
#include "truthful.h"

#include <ringprof/ringprof.h>

#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#define SECOND UINT64_C(1000000000)
#define TICK_NS 4000000
#define PROBE_NS 15
#define CATCH_UP_NS 20000000
#define UNIX_S 1800000000

static uint64_t now_ns = 1000 * SECOND, caught_up_ns, interrupted_at_ns;
static unsigned random_seed;
static __thread bool is_main;
static bool is_collector_held, has_rival;

uint64_t clock_now_ns(void)
{
    return __atomic_load_n(&now_ns, __ATOMIC_RELAXED);
}

static void pass(uint64_t ns)
{
    __atomic_store_n(&now_ns, clock_now_ns() + ns, __ATOMIC_RELAXED);
}

int clock_gettime(clockid_t clock, struct timespec *time) /* NOLINT(readability-inconsistent-*) */
{
    if (is_main && clock == CLOCK_MONOTONIC)
        pass(PROBE_NS);
    while (!is_main && __atomic_load_n(&is_collector_held, __ATOMIC_RELAXED))
        nanosleep(&(struct timespec){0, 20000}, NULL);
    uint64_t ns = clock == CLOCK_MONOTONIC_COARSE    ? clock_now_ns() / TICK_NS * TICK_NS
                  : clock == CLOCK_REALTIME          ? clock_now_ns() + UNIX_S * SECOND
                  : clock == CLOCK_THREAD_CPUTIME_ID ? 0
                                                     : clock_now_ns();
    *time = (struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)};
    return 0;
}

int clock_getres(clockid_t clock, struct timespec *time) /* NOLINT(readability-inconsistent-*) */
{
    *time = (struct timespec){0, clock == CLOCK_MONOTONIC_COARSE ? TICK_NS : 1};
    return 0;
}

static uint64_t draw(uint64_t below)
{
    return (uint64_t)rand_r(&random_seed) % below;
}

static void hold_collector(bool holds)
{
    is_main = holds;
    __atomic_store_n(&is_collector_held, holds, __ATOMIC_RELAXED);
}

static void free_collector(void)
{
    hold_collector(false);
}

void clock_start(unsigned seed)
{
    random_seed = seed;
    hold_collector(true);
    atexit(free_collector);
    pass(draw(SECOND));
}

/* Any setting waits for the collector to catch up. */
void clock_sleep(uint64_t ns)
{
    pass(ns);
    if (clock_now_ns() < caught_up_ns + CATCH_UP_NS)
        return;
    caught_up_ns = clock_now_ns();
    free_collector();
    ringprof_set("fork", "on");
    hold_collector(true);
}

void clock_add_rival(void)
{
    has_rival = true;
}

/* Interruptions take from 20 us to 20 ms, and about 4% of the time. A rival gets the core at most
 * ticks, and has it until the next. */
void clock_work(uint64_t ns)
{
    if (clock_now_ns() + ns >= interrupted_at_ns) {
        ns += (20000 + draw(20000)) << draw(10);
        interrupted_at_ns = clock_now_ns() + ns + draw(150000000);
    }
    if (has_rival && clock_now_ns() % TICK_NS + ns >= TICK_NS && draw(8))
        ns += TICK_NS;
    clock_sleep(ns);
}
