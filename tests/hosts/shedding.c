/* Loads for the budget and for live control. */
#include "host.h"

#include <setjmp.h>

#define DEEPEST 5

static bool is_over;
static long total_calls;

static void *until_checkpoint(void *unused)
{
    checkpoint();
    set_flag(&is_over);
    return unused;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void nest(char *path, size_t depth, unsigned *seed, long *calls)
{
    RINGPROF_SCOPE_NAMED(path, depth);
    bool by_hand = rand_r(seed) % 4 == 0;
    *calls += 1 + by_hand;
    if (by_hand)
        RINGPROF_BEGIN("by hand");
    for (int children = depth < DEEPEST ? rand_r(seed) % 4 : 0; children > 0; children--) {
        path[depth] = (char)('a' + rand_r(seed) % 2);
        nest(path, depth + 1, seed, calls);
    }
    if (rand_r(seed) % 5000 == 0) {
        RINGPROF_SCOPE("rare");
        spin_ns(20000);
        ++*calls;
    }
    if (by_hand)
        RINGPROF_END();
}

static void *nest_until_over(void *index)
{
    unsigned seed = (unsigned)(number_argument(0) + *(long *)index);
    char path[DEEPEST + 1] = "r";
    long calls = 0;
    while (!is_set(&is_over))
        nest(path, 1, &seed, &calls);
    __atomic_add_fetch(&total_calls, calls, __ATOMIC_RELAXED);
    return NULL;
}

/* SEED: two threads nest at random until the checkpoint is passed. Each name spells its own path,
 * so a wrong parent shows. Prints how many calls there were. */
SCENARIO(random_nesting)
{
    pthread_t timer = spawn(until_checkpoint, NULL);
    run_threads(2, nest_until_over);
    pthread_join(timer, NULL);
    say("%ld", total_calls);
}

static NOT_INLINED void tiny(bool is_slow)
{
    RINGPROF_SCOPE("tiny");
    if (is_slow)
        spin_ns(300);
}

/* Requests of 10,000 tiny calls, every fourth of them slower, until the checkpoint is passed.
 * Prints how many requests there were. Then 100 tiny calls for each further checkpoint. */
SCENARIO(flood)
{
    long requests = 0;
    pthread_t timer = spawn(until_checkpoint, NULL);
    for (; !is_set(&is_over); requests++) {
        RINGPROF_SCOPE("request");
        for (int i = 0; i < 10000; i++)
            tiny(i % 4 == 0);
    }
    pthread_join(timer, NULL);
    say("%ld", requests);
    while (checkpoint()) {
        for (int i = 0; i < 100; i++)
            tiny(false);
    }
}

static NOT_INLINED void stop_inside(bool stops)
{
    RINGPROF_SCOPE("stopper");
    if (stops) {
        ringprof_stop();
        spin_ns(25000000);
    }
}

/* After the checkpoint the profiler is stopped inside a call, which ends some ticks later. Starts
 * it again, prints how many calls there were, and waits outside every scope. */
SCENARIO(stop_when_shed)
{
    long calls = 0;
    pthread_t timer = spawn(until_checkpoint, NULL);
    for (; !is_set(&is_over); calls++)
        stop_inside(false);
    pthread_join(timer, NULL);
    stop_inside(true);
    CHECK(ringprof_start() == 0);
    say("%ld", calls + 1);
    checkpoint();
}

/* The dump empties the queue, which if it were nearly full would leave these calls untimed. */
static inline __attribute__((always_inline)) void call_after_flood(long times)
{
    CHECK(ringprof_dump("/dev/null") == 0);
    call("after", times);
}

static jmp_buf back;
static bool waits;

static NOT_INLINED void inner(bool jumps)
{
    RINGPROF_SCOPE("inner");
    if (jumps)
        longjmp(back, 1);
    if (waits)
        checkpoint();
}

static NOT_INLINED void outer(bool jumps)
{
    RINGPROF_SCOPE("outer");
    LARGE_FRAME();
    inner(jumps);
}

/* JUMPS: calls outer > inner until the checkpoint is passed, jumping out of both if told to. Then
 * waits inside them at a second checkpoint. Prints how many turns there were before that. */
SCENARIO(hang_when_shed)
{
    static long turns;
    RINGPROF_SCOPE("loop");
    pthread_t timer = spawn(until_checkpoint, NULL);
    for (; !is_set(&is_over); turns++) {
        if (!setjmp(back))
            outer(number_argument(0));
    }
    pthread_join(timer, NULL);
    call_after_flood(1);
    say("%ld", turns);
    waits = true;
    outer(false);
}

static NOT_INLINED void leak(void)
{
    RINGPROF_SCOPE("leaky");
    RINGPROF_BEGIN("leak");
    call("inside", 1);
}

/* Leaves a BEGIN open inside a scope until the checkpoint is passed, and prints how often. Then
 * 100 calls of a name that is not shed. */
SCENARIO(leak_when_shed)
{
    long turns = 0;
    pthread_t timer = spawn(until_checkpoint, NULL);
    for (; !is_set(&is_over); turns++)
        leak();
    pthread_join(timer, NULL);
    call_after_flood(100);
    say("%ld", turns);
    checkpoint();
}
