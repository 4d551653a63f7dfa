/* Ordinary use: scopes of every kind, with counts that the tests know. */
#include "host.h"

#include <sys/prctl.h>
#include <time.h>

static NOT_INLINED void parse(void)
{
    RINGPROF_FUNCTION();
}

static NOT_INLINED void request(void)
{
    RINGPROF_SCOPE("request");
    parse();
    parse();
    RINGPROF_BEGIN("store");
    parse();
    RINGPROF_END();
}

static void *serve_requests(void *index)
{
    ringprof_thread_name(*(long *)index % 2 ? "odd" : "even");
    for (long i = number_argument(1); i > 0; i--)
        request();
    return NULL;
}

/* THREADS REQUESTS: that many again after each checkpoint. */
SCENARIO(requests)
{
    do
        run_threads(number_argument(0), serve_requests);
    while (checkpoint());
}

/* NAME TIMES: the same. */
SCENARIO(calls)
{
    do
        call(text_argument(0), number_argument(1));
    while (checkpoint());
}

SCENARIO(nothing)
{
    while (checkpoint())
        continue;
}

/* Prints the call's duration as seen from inside it and from outside. */
SCENARIO(timed)
{
    uint64_t outside_ns = now_ns(), inside_ns;
    {
        RINGPROF_SCOPE("sleep");
        inside_ns = now_ns();
        nanosleep(&(struct timespec){0, 200000000}, NULL);
        inside_ns = now_ns() - inside_ns;
    }
    say("%llu %llu", (unsigned long long)inside_ns, (unsigned long long)(now_ns() - outside_ns));
}

static void descend(long depth) /* NOLINT(misc-no-recursion) */
{
    RINGPROF_SCOPE("descend");
    if (depth > 1)
        descend(depth - 1);
    else
        spin_ns(100000);
}

static void *descend_and_go_on(void *unused)
{
    RINGPROF_SCOPE("top");
    descend(number_argument(0));
    call("after", 1);
    return unused;
}

/* DEPTH */
SCENARIO(recursion)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)48 << 20);
    CHECK(pthread_create(&thread, &attributes, descend_and_go_on, NULL) == 0);
    pthread_join(thread, NULL);
}

static pthread_barrier_t all_inside, may_leave;

static void *wait_inside(void *unused)
{
    prctl(PR_SET_NAME, "by-kernel");
    RINGPROF_SCOPE("loop");
    RINGPROF_IDLE_SCOPE("epoll");
    pthread_barrier_wait(&all_inside);
    pthread_barrier_wait(&may_leave);
    return unused;
}

/* The main thread waits in outer > inner, and another in loop > epoll. */
SCENARIO(inside)
{
    ringprof_thread_name("boss");
    pthread_barrier_init(&all_inside, NULL, 2);
    pthread_barrier_init(&may_leave, NULL, 2);
    pthread_t other = spawn(wait_inside, NULL);
    {
        RINGPROF_SCOPE("outer");
        call("done", 300);
        RINGPROF_SCOPE("inner");
        pthread_barrier_wait(&all_inside);
        while (checkpoint())
            continue;
    }
    pthread_barrier_wait(&may_leave);
    pthread_join(other, NULL);
}

static void enter_paths(long outer_count, long inner_count)
{
    char name[32];
    for (long outer = 0; outer < outer_count; outer++) {
        RINGPROF_SCOPE_NAMED(name, (size_t)snprintf(name, sizeof name, "outer %ld", outer));
        for (long inner = 0; inner < inner_count; inner++) {
            snprintf(name, sizeof name, "inner %ld", inner);
            call(name, 1);
        }
    }
}

/* OUTER INNER: each of the first calls each of the second once. */
SCENARIO(paths)
{
    do
        enter_paths(number_argument(0), number_argument(1));
    while (checkpoint());
}

static void *enter_paths_and_stay(void *index)
{
    for (int turn = 0; turn < 3; turn++)
        enter_paths(5, 9);
    pthread_barrier_wait(&all_inside);
    if (*(long *)index == 0)
        checkpoint();
    pthread_barrier_wait(&may_leave);
    return NULL;
}

/* THREADS: all alive at the checkpoint, each with 50 paths that it has called three times. */
SCENARIO(crowd)
{
    pthread_barrier_init(&all_inside, NULL, (unsigned)number_argument(0));
    pthread_barrier_init(&may_leave, NULL, (unsigned)number_argument(0));
    run_threads(number_argument(0), enter_paths_and_stay);
}

static void *take_a_name_and_stay(void *index)
{
    ringprof_thread_name("idle");
    pthread_barrier_wait(&all_inside);
    if (*(long *)index == number_argument(0) - 1)
        call("work", 5);
    pthread_barrier_wait(&may_leave);
    return NULL;
}

/* THREADS: all have a name, and then the last makes five calls. */
SCENARIO(named_crowd)
{
    pthread_barrier_init(&all_inside, NULL, (unsigned)number_argument(0));
    pthread_barrier_init(&may_leave, NULL, (unsigned)number_argument(0));
    run_threads(number_argument(0), take_a_name_and_stay);
}

/* PATH: prints what ringprof_dump gives. "default" stands for NULL. */
SCENARIO(dump)
{
    call("before", 3);
    RINGPROF_SCOPE("dumping");
    say("%d", ringprof_dump(strcmp(text_argument(0), "default") == 0 ? NULL : text_argument(0)));
    call("after", 1);
}

/* SETTING VALUE: prints what ringprof_set gives. */
SCENARIO(set)
{
    say("%d", ringprof_set(text_argument(0), text_argument(1)));
    call("work", 1);
    checkpoint();
}

SCENARIO(set_memory_late)
{
    call("work", 1);
    CHECK(ringprof_set("memory", "8M") == -EBUSY);
    call("work", 1);
}
