/* Hosts that are sampled while they do what has upset other profilers. */
#include "host.h"

#include <poll.h>
#include <sys/mman.h>
#include <time.h>

static bool is_over;

/* Or else a race detector's own functions would get nearly all of the samples. */
#define UNCHECKED __attribute__((no_sanitize("thread")))

static NOT_INLINED UNCHECKED void crunch(void)
{
    volatile unsigned long sink = 0;
    for (int i = 0; i < 500000; i++)
        sink = sink * 3 + 1;
}

static NOT_INLINED UNCHECKED void grind(void)
{
    volatile unsigned long sink = 0;
    for (int i = 0; i < 500000; i++)
        sink = sink * 5 + 1;
}

static void *compute_and_sleep(void *unused)
{
    ringprof_thread_name("scoped");
    while (!is_set(&is_over)) {
        RINGPROF_SCOPE("request");
        {
            RINGPROF_SCOPE("compute");
            for (int i = 0; i < 4; i++)
                crunch();
        }
        RINGPROF_SCOPE("sleep");
        CHECK(nanosleep(&(struct timespec){0, 3000000}, NULL) == 0);
        CHECK(poll(NULL, 0, 1) == 0);
    }
    return unused;
}

static void *never_probe(void *unused)
{
    pthread_setname_np(pthread_self(), "unscoped");
    while (!is_set(&is_over)) {
        grind();
        CHECK(poll(NULL, 0, 1) == 0);
    }
    return unused;
}

/* One thread with scopes and one without. No system call of theirs may be interrupted. */
SCENARIO(two_kinds)
{
    pthread_t threads[] = {spawn(compute_and_sleep, NULL), spawn(never_probe, NULL)};
    checkpoint();
    set_flag(&is_over);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}
