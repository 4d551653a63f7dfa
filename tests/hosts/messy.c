/* A server that is too large and too untidy for any list to show whole. */
#include "host.h"

#include <sys/syscall.h>

#define LONG_CLASS                                                                             \
    "storage::engine::ColumnFamilyHandleImpl<std::basic_string<char, std::char_traits<char>, " \
    "std::allocator<char> >, storage::engine::DefaultComparator>::"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t gathered;

static void *await_work(void *unused)
{
    ringprof_thread_name("worker");
    RINGPROF_IDLE_SCOPE("await_work");
    pthread_barrier_wait(&gathered);
    pause();
    return unused;
}

static NOT_INLINED void *hold_lock(void *unused)
{
    ringprof_thread_name("hoarder");
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&gathered);
    pause();
    return unused;
}

static NOT_INLINED void *get_stuck(void *has_spoken)
{
    ringprof_thread_name("worker");
    call("earlier_request", 3);
    RINGPROF_SCOPE("stuck_request");
    ringprof_tag("order-77", 8);
    say("%d", (int)syscall(SYS_gettid));
    set_flag(has_spoken);
    pthread_mutex_lock(&lock);
    return NULL;
}

static void descend(int level) /* NOLINT(misc-no-recursion) */
{
    char name[32];
    RINGPROF_SCOPE_NAMED(name, (size_t)snprintf(name, sizeof name, "level %d", level));
    if (level < 40)
        descend(level + 1);
    else
        spin_ns(30000000);
}

static void call_long_names(void)
{
    static const char *const names[] = {LONG_CLASS "FlushMemTable(int, char const*) const",
                                        LONG_CLASS "CompactRange(int, char const*) const"};
    for (size_t i = 0; i < 2; i++) {
        RINGPROF_SCOPE_NAMED(names[i], strlen(names[i]));
        spin_ns(1000000);
        RINGPROF_SCOPE_NAMED(names[!i], strlen(names[!i]));
        spin_ns(40000000 + 20000000 * i);
    }
}

/* SCALE: for each, 2,600 scopes with a tagged call, of which 100 are needles, and 256 idle threads.
 * The last thread says its id and gets stuck. */
SCENARIO(messy)
{
    long scale = number_argument(0);
    char text[64];
    for (long i = 0; i < 2600 * scale; i++) {
        RINGPROF_SCOPE_NAMED(
            text, (size_t)snprintf(text, sizeof text, "%s %ld", i % 26 ? "hay" : "Needle", i));
        ringprof_tag(text,
                     (size_t)snprintf(text, sizeof text, "request-0123456789-abcdef-%ld.", i));
        spin_ns(i % 26 ? 50000 : 10000);
    }
    call("often", 20);
    call("example.org/a/rather/long/path/of/packages/orders.(*Server).handleRefund", 1);
    descend(1);
    call_long_names();
    pthread_barrier_init(&gathered, NULL, 256 * (unsigned)scale + 2);
    for (long i = 0; i < 256 * scale; i++)
        spawn(await_work, NULL);
    spawn(hold_lock, NULL);
    pthread_barrier_wait(&gathered);
    static bool has_spoken;
    for (spawn(get_stuck, &has_spoken); !is_set(&has_spoken);)
        usleep(1000);
    checkpoint();
    _exit(0);
}

static NOT_INLINED void burn(uint64_t ns)
{
    for (uint64_t end_ns = now_ns() + ns; now_ns() < end_ns;) {
        for (volatile int i = 0; i < 20000; i++)
            continue;
    }
}

static NOT_INLINED void *burn_in_thread(void *unused)
{
    burn((uint64_t)number_argument(0) * 1000000);
    pthread_barrier_wait(&gathered);
    pause();
    return unused;
}

/* MILLISECONDS: no scopes, and two threads of one name that work for that long. */
SCENARIO(namesakes)
{
    pthread_barrier_init(&gathered, NULL, 3);
    checkpoint();
    spawn(burn_in_thread, NULL);
    spawn(burn_in_thread, NULL);
    pthread_barrier_wait(&gathered);
    checkpoint();
    _exit(0);
}

/* A worker that is never idle. After the first checkpoint one of its scopes takes three times as
 * long, so the other runs less often. */
static void *saturate(void *is_slow)
{
    for (;;) {
        RINGPROF_SCOPE("turn");
        for (int i = 0; i < 2; i++) {
            RINGPROF_SCOPE_NAMED(i ? "steady" : "slowed", 6);
            spin_ns(!i && is_set(is_slow) ? 6000000 : 2000000);
        }
    }
    return NULL;
}

SCENARIO(saturated)
{
    static bool is_slow;
    spawn(saturate, &is_slow);
    checkpoint();
    set_flag(&is_slow);
    checkpoint();
    _exit(0);
}

static NOT_INLINED void *hold_a_while(void *microseconds)
{
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&gathered);
    usleep(*(unsigned *)microseconds);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* At each checkpoint a request waits for a lock, for longer than the last. */
SCENARIO(held_for_long)
{
    pthread_barrier_init(&gathered, NULL, 2);
    for (unsigned microseconds = 300000; checkpoint(); microseconds += 100000) {
        pthread_t holder = spawn(hold_a_while, &microseconds);
        pthread_barrier_wait(&gathered);
        RINGPROF_SCOPE("request");
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
        pthread_join(holder, NULL);
    }
}

/* COUNT: so many scopes, whose calls and times keep changing, and with them their order. */
SCENARIO(churning)
{
    char name[32];
    for (unsigned seed = 1;; usleep(200000)) {
        for (long i = 0; i < number_argument(0); i++) {
            RINGPROF_SCOPE_NAMED(name, (size_t)snprintf(name, sizeof name, "route %ld", i));
            spin_ns((uint64_t)rand_r(&seed) % 10000);
        }
    }
}

/* As held_for_long, but the request is a span with a tag, which has no wait of its own. */
SCENARIO(span_held_up)
{
    pthread_barrier_init(&gathered, NULL, 2);
    for (unsigned microseconds = 300000; checkpoint(); microseconds += 100000) {
        pthread_t holder = spawn(hold_a_while, &microseconds);
        pthread_barrier_wait(&gathered);
        ringprof_span span = RINGPROF_SPAN_BEGIN("request");
        ringprof_span_tag(&span, "user Ünal", strlen("user Ünal"));
        {
            RINGPROF_SPAN_RESUME(&span);
            RINGPROF_SCOPE("handler");
            RINGPROF_SCOPE("take_lock");
            pthread_mutex_lock(&lock);
            pthread_mutex_unlock(&lock);
        }
        ringprof_span_end(&span);
        pthread_join(holder, NULL);
    }
}

/* At each checkpoint, one call that is timed around a great many that are too short for that. */
SCENARIO(exact_around_shed)
{
    while (checkpoint()) {
        RINGPROF_SCOPE("outer");
        call("tiny", 1000000);
        spin_ns(20000000);
    }
}
