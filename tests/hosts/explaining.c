/* Slow calls, tags, spans and fibers. */
#include "host.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

static void tag_with(const char *format, long number)
{
    char tag[32];
    ringprof_tag(tag, (size_t)snprintf(tag, sizeof tag, format, number));
}

static NOT_INLINED void handle(long number, bool stalls)
{
    RINGPROF_SCOPE("request");
    tag_with("id-%ld", number);
    call("parse", 1);
    {
        RINGPROF_SCOPE("database");
        RINGPROF_SCOPE("disk");
        if (stalls)
            usleep(300000);
    }
    call("reply", 1);
}

/* Request 700 of 2,000 stalls, under a root that never ends. */
SCENARIO(one_stall)
{
    ringprof_thread_name("worker");
    RINGPROF_SCOPE("loop");
    for (long i = 0; i < 2000; i++)
        handle(i, i == 700);
    {
        RINGPROF_IDLE_SCOPE("wait");
        usleep(400000);
    }
    checkpoint();
}

/* So that nothing is drained, and whoever reads must replay. */
SCENARIO(stall_and_die)
{
    checkpoint();
    handle(7, true);
    ringprof_span span = RINGPROF_SPAN_BEGIN("ended"), open = RINGPROF_SPAN_BEGIN("open");
    ringprof_span_tag(&open, "last", 4);
    ringprof_span_resume(&span);
    call("step", 1);
    ringprof_span_end(&span);
    raise(SIGKILL);
}

SCENARIO(hung_request)
{
    RINGPROF_SCOPE("loop");
    handle(1, false);
    RINGPROF_SCOPE("request");
    ringprof_tag("poison", 6);
    checkpoint();
}

SCENARIO(odd_tags)
{
    char text[200];
    ringprof_tag("outside any scope", 17);
    for (int i = 0; i < 3; i++) {
        RINGPROF_SCOPE_NAMED((const char[]){(char)('a' + i)}, 1);
        ringprof_tag("replaced", 8);
        ringprof_tag(NULL, 5);
        memset(text, 'x', sizeof text);
        memcpy(text + 63, (const unsigned char[]){0xe4, 0xb8, 0xad}, 3);
        if (i == 1)
            memcpy(text, "\"\033[31m\n\xff<b>", 12);
        ringprof_tag(text, i == 0 ? sizeof text : i == 1 ? 11 : 0);
        memset(text, 'y', sizeof text);
    }
}

/* COUNT TAG...: a span and a scope get those tags in turn, and are open at the checkpoint. */
SCENARIO(retagged)
{
    ringprof_span span = RINGPROF_SPAN_BEGIN("request");
    RINGPROF_BEGIN("handler");
    for (int i = 1; i <= number_argument(0); i++) {
        ringprof_tag(text_argument(i), strlen(text_argument(i)));
        ringprof_span_tag(&span, text_argument(i), strlen(text_argument(i)));
    }
    checkpoint();
    RINGPROF_END();
    ringprof_span_end(&span);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_held, is_waiting;

static void *wait_for_lock(void *unused)
{
    ringprof_thread_name("victim");
    while (!is_set(&is_held))
        sched_yield();
    RINGPROF_SCOPE("get");
    RINGPROF_SCOPE("lock");
    set_flag(&is_waiting);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return unused;
}

/* The holder's stall has long left its ring of events when the collector comes. */
SCENARIO(held_up)
{
    ringprof_thread_name("holder");
    checkpoint();
    pthread_t victim = spawn(wait_for_lock, NULL);
    {
        RINGPROF_SCOPE("store");
        pthread_mutex_lock(&lock);
        RINGPROF_SCOPE("flush");
        set_flag(&is_held);
        while (!is_set(&is_waiting))
            sched_yield();
        usleep(300000);
        pthread_mutex_unlock(&lock);
    }
    call("other", 3000);
    pthread_join(victim, NULL);
    checkpoint();
}

static ringprof_span handed_over;

static void *work_for_span(void *unused)
{
    call("unrelated", 2);
    {
        RINGPROF_SPAN_RESUME(&handed_over);
        RINGPROF_SCOPE("work");
        call("query", 1);
        usleep(50000);
    }
    call("unrelated", 2);
    return unused;
}

static void *end_span(void *unused)
{
    RINGPROF_SPAN_RESUME(&handed_over);
    RINGPROF_SCOPE("send");
    ringprof_span_end(&handed_over);
    call("unrelated", 1);
    return unused;
}

SCENARIO(span_across_threads)
{
    RINGPROF_SCOPE("request");
    ringprof_span span = RINGPROF_SPAN_BEGIN("request"), dropped = RINGPROF_SPAN_BEGIN("request");
    ringprof_span never = RINGPROF_SPAN_BEGIN("request"), none = {0};
    ringprof_span_tag(&never, "leaked", 6);
    ringprof_span_resume(&span);
    call("parse", 1);
    ringprof_span_suspend();
    ringprof_span_rename(&span, "GET", 3);
    ringprof_span_tag(&span, "key:1", 5);
    handed_over = span;
    pthread_join(spawn(work_for_span, NULL), NULL);
    pthread_join(spawn(end_span, NULL), NULL);
    ringprof_span_end(&handed_over);
    ringprof_span_tag(&span, "too late", 8);
    ringprof_span_end(&span);
    ringprof_span_cancel(&dropped);
    ringprof_span_end(&dropped);
    ringprof_span_end(&none);
    ringprof_span_end(NULL);
}

#define MAILBOXES 64

static struct {
    pthread_mutex_t lock;
    ringprof_span span;
    int is_full;
} mailboxes[MAILBOXES];

/* If asked, it is ended again through a copy. */
static void do_job(ringprof_span span)
{
    ringprof_span copy = span;
    RINGPROF_SPAN_RESUME(&span);
    call("step", 1);
    ringprof_span_end(&span);
    if (number_argument(2))
        ringprof_span_end(&copy);
}

/* Each span is ended by whoever finds it. */
static void *swap_spans(void *index)
{
    unsigned seed = (unsigned)*(long *)index;
    for (long i = 0; i < number_argument(1); i++) {
        ringprof_span span = RINGPROF_SPAN_BEGIN("job");
        int at = rand_r(&seed) % MAILBOXES;
        pthread_mutex_lock(&mailboxes[at].lock);
        ringprof_span found = mailboxes[at].span;
        int was_full = mailboxes[at].is_full;
        mailboxes[at].span = span;
        mailboxes[at].is_full = 1;
        pthread_mutex_unlock(&mailboxes[at].lock);
        ringprof_span_tag(&span, "racing with its end", 19);
        if (was_full)
            do_job(found);
    }
    return NULL;
}

SCENARIO(many_spans)
{
    for (int i = 0; i < MAILBOXES; i++)
        pthread_mutex_init(&mailboxes[i].lock, NULL);
    run_threads(number_argument(0), swap_spans);
    for (int i = 0; i < MAILBOXES; i++) {
        if (mailboxes[i].is_full)
            do_job(mailboxes[i].span);
    }
}

SCENARIO(leaked_spans)
{
    for (long i = 0; i < number_argument(0); i++) {
        (void)RINGPROF_SPAN_BEGIN("leaked");
        if (i % 100 == 0)
            CHECK(ringprof_dump("/dev/null") == 0);
    }
    for (int i = 0; i < 10; i++) {
        ringprof_span span = RINGPROF_SPAN_BEGIN("later");
        ringprof_span_end(&span);
    }
}

/* Prints how many it has made. */
SCENARIO(span_flood)
{
    long count = 0;
    do {
        for (int i = 0; i < 100000; i++, count++) {
            ringprof_span span = RINGPROF_SPAN_BEGIN("request");
            ringprof_span_rename(&span, "GET", 3);
            ringprof_span copy = span;
            ringprof_span_end(&span);
            ringprof_span_end(&copy);
        }
    } while (checkpoint());
    say("%ld", count);
}

SCENARIO(span_over_stop)
{
    ringprof_span during = RINGPROF_SPAN_BEGIN("during"), after = RINGPROF_SPAN_BEGIN("after");
    ringprof_stop();
    ringprof_span_rename(&after, "other", 5);
    ringprof_span_end(&during);
    CHECK(ringprof_start() == 0);
    ringprof_span_end(&after);
}

/* These three need no true switch of stacks. */
static void *call_late(void *unused)
{
    call("late", 100);
    return unused;
}

SCENARIO(fiber_burst)
{
    static ringprof_fiber burst[300];
    for (int end = 0; end < 2; end++) {
        for (size_t i = 0; i < sizeof burst / sizeof *burst; i++) {
            ringprof_fiber_switch(&burst[i]);
            if (end)
                RINGPROF_END();
            else
                RINGPROF_BEGIN("connection");
        }
    }
    ringprof_fiber_switch(NULL);
    pthread_join(spawn(call_late, NULL), NULL);
}

static void *exit_in_fiber(void *fiber)
{
    ringprof_fiber_switch(fiber);
    RINGPROF_BEGIN("left");
    return NULL;
}

SCENARIO(fiber_exits)
{
    for (int i = 0; i < 300; i++) {
        ringprof_fiber fiber = {0};
        pthread_join(spawn(exit_in_fiber, &fiber), NULL);
        CHECK(ringprof_dump("/dev/null") == 0);
    }
}

static long handled;

static void call_in_handler(int number)
{
    (void)number;
    RINGPROF_SCOPE("handler");
    __atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
}

SCENARIO(fiber_signals)
{
    static ringprof_fiber pair[2];
    long calls = 0;
    call_in_handler(0);
    handle_signal(SIGALRM, call_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (; __atomic_load_n(&handled, __ATOMIC_RELAXED) < 2000; calls++) {
        ringprof_fiber_switch(&pair[calls % 2]);
        RINGPROF_SCOPE("step");
    }
    signal(SIGALRM, SIG_IGN);
    ringprof_fiber_switch(NULL);
    say("%ld %ld", calls, handled);
}

SCENARIO(span_over_fork)
{
    ringprof_span span = RINGPROF_SPAN_BEGIN("parent");
    pid_t child = fork();
    ringprof_span own = RINGPROF_SPAN_BEGIN("own");
    ringprof_span_end(&span);
    (void)own;
    if (child)
        reap(child);
}

/* musl has no swapcontext, and ThreadSanitizer would have to be told of each switch. */
#ifdef __GLIBC__
#define FIBER_STACK_BYTES 131072
#define TURNS 50

static struct fiber {
    ucontext_t context, *caller;
    ringprof_fiber scopes;
    long index;
} * fibers, *starting;

static void yield(struct fiber *fiber)
{
    ringprof_fiber_switch(NULL);
    swapcontext(&fiber->context, fiber->caller);
}

static void run_fiber(void)
{
    struct fiber *fiber = starting;
    for (;;) {
        {
            RINGPROF_SCOPE_NAMED(fiber->index % 2 ? "odd" : "even", fiber->index % 2 ? 3 : 4);
            tag_with("fiber-%ld", fiber->index);
            yield(fiber);
            RINGPROF_SCOPE("inner");
            yield(fiber);
            call("leaf", 1);
        }
        yield(fiber);
    }
}

static void *run_each_fiber(void *unused)
{
    ucontext_t own;
    RINGPROF_SCOPE("scheduler");
    for (long i = 0; i < number_argument(0); i++) {
        starting = &fibers[i];
        fibers[i].caller = &own;
        ringprof_fiber_switch(&fibers[i].scopes);
        swapcontext(&own, &fibers[i].context);
        call("poll", 1);
    }
    return unused;
}

/* Every round runs on another thread. It stops with two scopes open in each fiber. */
SCENARIO(fibers)
{
    long count = number_argument(0);
    CHECK((fibers = calloc((size_t)count, sizeof *fibers)));
    for (long i = 0; i < count; i++) {
        getcontext(&fibers[i].context);
        fibers[i].context.uc_stack = (stack_t){malloc(FIBER_STACK_BYTES), 0, FIBER_STACK_BYTES};
        fibers[i].index = i;
        makecontext(&fibers[i].context, run_fiber, 0);
    }
    for (int round = 0; round < 3 * TURNS + 2; round++) {
        if (round % 2)
            pthread_join(spawn(run_each_fiber, NULL), NULL);
        else
            run_each_fiber(NULL);
    }
    checkpoint();
    for (long i = 0; i < count; i++)
        ringprof_fiber_end(&fibers[i].scopes);
}
#endif

/* Each line is NAME CALLS MICROSECONDS: that many calls, each of which takes that long. */
SCENARIO(on_demand)
{
    char line[128];
    for (say("ready"); fgets(line, sizeof line, stdin); say("ready")) {
        char *rest = strchr(line, ' ');
        if (!rest)
            continue;
        long calls = strtol(rest, &rest, 10);
        double microseconds = strtod(rest, NULL);
        for (long i = 0; i < calls; i++) {
            RINGPROF_SCOPE_NAMED(line, strcspn(line, " "));
            spin_ns((uint64_t)(microseconds * 1000));
        }
    }
}

/* For each line of CALLS MICROSECONDS, prints how many ns each of those requests really took. */
SCENARIO(timed_on_demand)
{
    char line[128], *rest;
    for (say("ready"); fgets(line, sizeof line, stdin); puts(""), fflush(stdout)) {
        for (long calls = strtol(line, &rest, 10); calls > 0; calls--) {
            uint64_t ns;
            {
                RINGPROF_SCOPE("request");
                ns = now_ns();
                spin_ns(1000 * strtoull(rest, NULL, 10));
                ns = now_ns() - ns;
            }
            printf("%llu ", (unsigned long long)ns);
        }
    }
}

/* COUNT: that many paths, in hundreds, each of which takes some time. */
SCENARIO(working_paths)
{
    char name[32];
    for (long outer = 0; outer < number_argument(0) / 100; outer++) {
        RINGPROF_SCOPE_NAMED(name, (size_t)snprintf(name, sizeof name, "outer %ld", outer));
        for (int inner = 1; inner < 100; inner++) {
            RINGPROF_SCOPE_NAMED(name, (size_t)snprintf(name, sizeof name, "inner %d", inner));
            spin_ns(1000 + 20 * (uint64_t)inner);
        }
    }
    checkpoint();
}

static NOT_INLINED void hot_pair(bool stalls)
{
    RINGPROF_SCOPE("outer");
    ringprof_tag(stalls ? "stalled" : "quick", stalls ? 7 : 5);
    RINGPROF_SCOPE("inner");
    if (stalls)
        checkpoint();
}

/* Floods until told to go on, and then stalls until told again. Under a budget of 0 that call is
 * likely to go untimed. */
SCENARIO(untimed_stall)
{
    long count = 0;
    RINGPROF_SCOPE("loop");
    for (struct pollfd input = {STDIN_FILENO, POLLIN}; poll(&input, 1, 0) == 0;) {
        for (int i = 0; i < 10000; i++, count++)
            hot_pair(false);
    }
    checkpoint();
    hot_pair(true);
    hot_pair(false);
    say("%ld", count + 2);
}

/* A little of everything, in few enough calls that each is among the thread's recent ones. */
SCENARIO(medley)
{
    static const char *const names[] = {"quote\"back\\slash", "new\nline",    "semi;colon",
                                        "</script><b>&amp;",  "bad\xff\xc3(", "解析 请求",
                                        "status 404",         "f(int)",       "f(long)"};
    ringprof_thread_name("<i>main</i>");
    for (int turn = 0; turn < 3; turn++) {
        ringprof_span span = RINGPROF_SPAN_BEGIN("request");
        ringprof_span_tag(&span, "<img src=x>", 11);
        {
            RINGPROF_SPAN_RESUME(&span);
            RINGPROF_SCOPE("request");
            for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
                RINGPROF_SCOPE_NAMED(names[i], strlen(names[i]));
                spin_ns(1000000 * (i + 1));
                RINGPROF_SCOPE("leaf");
                spin_ns(500000);
            }
        }
        ringprof_span_end(&span);
        RINGPROF_IDLE_SCOPE("wait");
        usleep(2000);
    }
    checkpoint();
}
