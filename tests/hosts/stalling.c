/* Stalls and samples among calls that the budget sheds. */
#include "host.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define STALLS 200
#define MS UINT64_C(1000000)

static bool is_over;

/* Runs the turn until the test goes on. */
static void warm_up(void (*turn)(void))
{
    say("ready");
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0) {
        for (int i = 0; i < 100; i++)
            turn();
    }
    CHECK(read(STDIN_FILENO, &(char){0}, 1) == 1);
}

static char outer_names[STALLS][16], inner_names[STALLS][16];

/* During the last stall. A hypervisor may hold up the processor that keeps the kernel's time. */
static bool has_ticked;

static uint64_t coarse_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 * MS + (uint64_t)now.tv_nsec;
}

static void stall(bool spins, uint64_t ns)
{
    uint64_t before_ns = coarse_ns();
    if (spins)
        spin_ns(ns);
    else
        usleep((unsigned)(ns / 1000));
    has_ticked = coarse_ns() != before_ns;
}

/* Gives for how long it was inside the innermost scope. */
static NOT_INLINED uint64_t request(int which, const char *tag, uint64_t ns)
{
    RINGPROF_SCOPE("request");
    ringprof_tag(tag, strlen(tag));
    RINGPROF_SCOPE_NAMED(outer_names[which], strlen(outer_names[which]));
    call("before", 1);
    RINGPROF_SCOPE_NAMED(inner_names[which], strlen(inner_names[which]));
    uint64_t start_ns = ns ? now_ns() : 0;
    if (ns)
        stall(which % 2, ns);
    return ns ? now_ns() - start_ns : 0;
}

static void every_request(void)
{
    for (int which = 0; which < STALLS; which++)
        request(which, "regular", 0);
}

static void *burn(void *unused)
{
    while (!is_set(&is_over))
        continue;
    return unused;
}

/* BURNERS: floods until told to go on. Then each of 200 pairs of names stalls once, for 10 ms or a
 * little more, sleeping or spinning, while that many other threads keep the cores busy. Prints how
 * long each stall took, from inside its scopes and from outside, and whether the coarse clock moved
 * during it. Half of the names come past the first 512, which inline code does not count. */
SCENARIO(planted_stalls)
{
    pthread_t burners[64];
    long count = number_argument(0);
    for (int i = 0; i < 300; i++) {
        char name[16];
        snprintf(name, sizeof name, "unused%d", i);
        call(name, 1);
    }
    for (int which = 0; which < STALLS; which++) {
        snprintf(outer_names[which], sizeof *outer_names, "outer%d", which);
        snprintf(inner_names[which], sizeof *inner_names, "inner%d", which);
    }
    warm_up(every_request);
    for (long i = 0; i < count; i++)
        burners[i] = spawn(burn, NULL);
    for (int which = 0; which < STALLS; which++) {
        char tag[16];
        snprintf(tag, sizeof tag, "stall%d", which);
        /* By time: in a slow build, preemptions here would be longer calls than the stalls. */
        for (uint64_t until_ns = now_ns() + MS / 2; now_ns() < until_ns;)
            every_request();
        uint64_t start_ns = now_ns(),
                 inside_ns = request(which, tag, 10 * MS + (uint64_t)which * 20000);
        uint64_t outside_ns = now_ns() - start_ns;
        say("%lu %lu %d", (unsigned long)inside_ns, (unsigned long)outside_ns, has_ticked);
    }
    set_flag(&is_over);
    for (long i = 0; i < count; i++)
        pthread_join(burners[i], NULL);
}

static void *dump_into_pipe(void *unused)
{
    ringprof_dump("full");
    return unused;
}

static NOT_INLINED void busy_request(const char *tag, uint64_t ns)
{
    RINGPROF_SCOPE_NAMED(tag, strlen(tag));
    for (uint64_t until_ns = now_ns() + ns; now_ns() < until_ns;)
        call("flood", 10);
}

static pthread_t dumper;
static int full_pipe;

/* Gets the collector stuck writing to a pipe, and floods until the queue is full. */
static void fill_queue(void)
{
    char bytes[4096] = "";
    CHECK(mkfifo("full", 0600) == 0);
    int watch = inotify_init();
    full_pipe = open("full", O_RDWR | O_NONBLOCK);
    while (write(full_pipe, bytes, sizeof bytes) > 0)
        continue;
    CHECK(inotify_add_watch(watch, "full", IN_OPEN) >= 0);
    dumper = spawn(dump_into_pipe, NULL);
    CHECK(read(watch, bytes, sizeof bytes) > 0);
    /* Ever fewer calls are timed, but each change of a span is recorded while there is room. */
    ringprof_span span = RINGPROF_SPAN_BEGIN("filler");
    for (int i = 0; i < 1000000; i++) {
        RINGPROF_SPAN_RESUME(&span);
    }
    ringprof_span_cancel(&span);
}

static void free_collector(void)
{
    char bytes[4096];
    while (pthread_tryjoin_np(dumper, NULL) != 0) {
        if (read(full_pipe, bytes, sizeof bytes) < 0)
            usleep(1000);
    }
}

/* At a full queue, each of 200 names stalls once: asleep, spinning, or in many short calls. Prints
 * as planted_stalls does. The collector goes on during one more, which began before. */
SCENARIO(stalls_at_full_queue)
{
    fill_queue();
    for (int which = 0; which <= STALLS; which++) {
        char name[16];
        snprintf(name, sizeof name, "stall%d", which);
        busy_request("quick", MS);
        uint64_t start_ns = now_ns(), inside_ns;
        {
            RINGPROF_SCOPE_NAMED(name, strlen(name));
            ringprof_tag(name, strlen(name));
            inside_ns = now_ns();
            if (which == STALLS)
                free_collector();
            uint64_t tick_ns = coarse_ns(), ns = 10 * MS + (uint64_t)which * 20000;
            if (which % 3 == 0)
                busy_request("busy", ns);
            else
                stall(which % 2, ns);
            has_ticked = coarse_ns() != tick_ns;
            if (which == STALLS)
                CHECK(ringprof_dump("/dev/null") == 0);
            inside_ns = now_ns() - inside_ns;
        }
        uint64_t outside_ns = now_ns() - start_ns;
        say("%lu %lu %d", (unsigned long)inside_ns, (unsigned long)outside_ns, has_ticked);
    }
}

static bool hangs;

static void tagged_turn(void)
{
    RINGPROF_SCOPE("request");
    ringprof_tag(hangs ? "poison" : "regular", hangs ? 6 : 7);
    RINGPROF_BEGIN("query");
    if (hangs)
        ringprof_tag("first", 5);
    ringprof_tag(hangs ? "a tag of more than eight bytes" : "short", hangs ? 30 : 5);
    RINGPROF_SCOPE("lock");
    if (hangs)
        checkpoint();
}

/* Floods until told to go on, and then waits inside three calls, of which two have tags. */
SCENARIO(tagged_hang)
{
    warm_up(tagged_turn);
    hangs = true;
    tagged_turn();
}

static uint64_t made, inside_ns, stall_ns;

static void work(void)
{
    uint64_t start_ns = now_ns();
    spin_ns(stall_ns ? stall_ns : 2000);
    inside_ns += now_ns() - start_ns;
    made++;
}

static void span_turn(void)
{
    ringprof_span span = RINGPROF_SPAN_BEGIN("job");
    ringprof_span_tag(&span, stall_ns ? "stalled" : "regular", 7);
    {
        RINGPROF_SPAN_RESUME(&span);
        RINGPROF_SCOPE("step");
        work();
    }
    ringprof_span_end(&span);
}

/* The fibers share a stack here, so their calls are not tied to blocks. */
static void fiber_turn(void)
{
    static ringprof_fiber fibers[2];
    ringprof_fiber_switch(&fibers[0]);
    RINGPROF_BEGIN("job");
    ringprof_tag(stall_ns ? "stalled" : "regular", 7);
    ringprof_fiber_switch(&fibers[1]);
    RINGPROF_BEGIN("other");
    RINGPROF_END();
    ringprof_fiber_switch(&fibers[0]);
    RINGPROF_BEGIN("step");
    work();
    RINGPROF_END();
    RINGPROF_END();
    ringprof_fiber_switch(NULL);
}

/* spans|fibers: jobs of one step until told to go on, then 300,000 more, of which one stalls for
 * 300 ms. Prints how many there were, and the time inside the steps. */
SCENARIO(shed_jobs)
{
    void (*turn)(void) = strcmp(text_argument(0), "spans") == 0 ? span_turn : fiber_turn;
    warm_up(turn);
    for (int i = 0; i < 300000; i++) {
        stall_ns = i == 200000 ? 300 * MS : 0;
        turn();
    }
    say("%lu %lu", (unsigned long)made, (unsigned long)inside_ns);
}

static NOT_INLINED void mix(void)
{
    for (volatile int i = 0; i < 1000; i++)
        continue;
}

static NOT_INLINED void stir(void)
{
    for (volatile int i = 1000; i > 0; i--)
        continue;
}

static void sampled_turn(void)
{
    static long turns;
    RINGPROF_SCOPE("request");
    {
        RINGPROF_SCOPE("mixing");
        mix();
    }
    {
        RINGPROF_SCOPE("stirring");
        stir();
    }
    RINGPROF_SCOPE("napping");
    if (++turns % 5000 == 0)
        usleep(1000);
}

/* Until told to go on: two scopes with a function each, and one that sleeps now and then. */
SCENARIO(shed_and_sampled)
{
    warm_up(sampled_turn);
}

static bool (*at_bottom)(void);

/* NOLINTNEXTLINE(misc-no-recursion) */
static NOT_INLINED void descend(int depth)
{
    RINGPROF_SCOPE("deep");
    made++;
    if (depth > 1)
        descend(depth - 1);
    else if (at_bottom)
        at_bottom();
}

static void deep_turn(void)
{
    descend(150);
}

/* Floods with calls that are 150 deep until told to go on, and then waits at the bottom. */
SCENARIO(deep_when_shed)
{
    warm_up(deep_turn);
    say("%lu", (unsigned long)made);
    at_bottom = checkpoint;
    deep_turn();
}

static bool free_collector_and_wait(void)
{
    free_collector();
    return checkpoint();
}

/* At a full queue, makes 100 descents of 300 calls, and waits at the bottom of the last. */
SCENARIO(deep_at_full_queue)
{
    fill_queue();
    for (int turn = 1; turn <= 100; turn++) {
        at_bottom = turn == 100 ? free_collector_and_wait : NULL;
        descend(300);
    }
}
