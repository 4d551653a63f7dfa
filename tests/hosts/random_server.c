/* SEED: a server that is made up by lot, and knows its own truth. It does not link the library. It
 * says "ready", serves once it has read a line, and ends by printing that truth as JSON. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KINDS 4
#define MOST_THREADS 128
#define US UINT64_C(1000)
#define MS (1000 * US)
#define SERVING_NS (2000 * MS)
#define APART __attribute__((noinline))

/* Shared with the children. */
static struct truth {
    uint64_t work_ns[KINDS], wait_ns[KINDS], leaked_bytes[KINDS];
    uint64_t cpu_ns, blocked_ns, children_cpu_ns;
    uint64_t last_queued_ns; /* of each thread in its last round of work and wait */
} * truth;

struct role {
    uint64_t random, end_ns;
    uint64_t work_ns, wait_ns, beat_ns, burst_ns;
    uint32_t work_weights[KINDS], wait_weights[KINDS], leak_weights[KINDS];
    bool leaks;
};

struct times {
    uint64_t wall_ns, cpu_ns, queued_ns;
};

static uint64_t draw(uint64_t *random, uint64_t bound)
{
    *random = *random * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (*random >> 24) % bound;
}

/* Each doubling is as likely. */
static uint64_t draw_size(uint64_t *random, uint64_t least, uint64_t doublings)
{
    least <<= draw(random, doublings);
    return least + draw(random, least);
}

static uint32_t choose(uint64_t *random, const uint32_t weights[KINDS])
{
    uint64_t lot = draw(random, weights[0] + weights[1] + weights[2] + weights[3]);
    uint32_t kind = 0;
    while (lot >= weights[kind])
        lot -= weights[kind++];
    return kind;
}

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 * MS + (uint64_t)now.tv_nsec;
}

static struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / (1000 * MS)), (long)(ns % (1000 * MS))};
}

#define ADD(sum, more) __atomic_fetch_add(&(sum), more, __ATOMIC_RELAXED)

static uint64_t queued_ns(int schedstat)
{
    char text[80] = "";
    if (pread(schedstat, text, sizeof text - 1, 0) <= 0)
        abort();
    return strtoull(strchr(text, ' '), NULL, 10);
}

/* Again if it has lost the processor in between. */
static struct times times_now(int schedstat)
{
    struct times times;
    do {
        times.queued_ns = queued_ns(schedstat);
        times.wall_ns = clock_ns(CLOCK_MONOTONIC);
        times.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    } while (queued_ns(schedstat) != times.queued_ns);
    return times;
}

static uint64_t blocked_since(struct times start, int schedstat)
{
    struct times end = times_now(schedstat);
    uint64_t busy_ns = end.cpu_ns - start.cpu_ns + end.queued_ns - start.queued_ns;
    return end.wall_ns - start.wall_ns > busy_ns ? end.wall_ns - start.wall_ns - busy_ns : 0;
}

#define WORK(kind)                                                          \
    static APART void work_##kind(uint64_t ns)                              \
    {                                                                       \
        uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), used_ns = 0; \
        while (used_ns < ns) {                                              \
            for (volatile int i = 0; i < 20000 + (kind); i = i + 1) {       \
            }                                                               \
            used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;         \
        }                                                                   \
        ADD(truth->work_ns[kind], used_ns);                                 \
    }
WORK(0)
WORK(1)
WORK(2)
WORK(3)

static APART void wait_0(uint64_t ns)
{
    struct timespec time = timespec_of(ns);
    nanosleep(&time, NULL);
}

static APART void wait_1(uint64_t ns)
{
    struct timespec time = timespec_of(ns);
    ppoll(NULL, 0, &time, NULL);
}

static APART void wait_2(uint64_t ns)
{
    struct timespec time = timespec_of(ns);
    pselect(0, NULL, NULL, NULL, &time, NULL);
}

/* Until the next beat. */
static APART void wait_3(uint64_t beat_ns)
{
    if (!beat_ns)
        abort();
    struct timespec time = timespec_of((clock_ns(CLOCK_MONOTONIC) / beat_ns + 1) * beat_ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static void *volatile last_block;

static APART void leak_0(size_t bytes)
{
    last_block = malloc(bytes);
}

static APART void leak_1(size_t bytes)
{
    last_block = calloc(1, bytes);
}

static APART void leak_2(size_t bytes)
{
    void *block = NULL;
    for (size_t part = 8; part; part /= 2) {
        if (!(block = realloc(block, bytes / part)))
            abort();
    }
    last_block = block;
}

static APART void leak_3(size_t bytes)
{
    last_block = aligned_alloc(64, bytes);
}

static APART void churn(size_t bytes)
{
    void *volatile block = malloc(bytes);
    free(block);
}

static void leak(struct role *role)
{
    static void (*const leaks[KINDS])(size_t) = {leak_0, leak_1, leak_2, leak_3};
    for (uint64_t i = 1 + role->wait_ns / (500 * US); i; i--) {
        uint32_t kind = choose(&role->random, role->leak_weights);
        size_t bytes = 64 * draw_size(&role->random, 4, 8);
        churn(bytes);
        leaks[kind](bytes);
        ADD(truth->leaked_bytes[kind], bytes);
    }
}

static void timed_wait(uint32_t kind, uint64_t ns, int schedstat)
{
    static void (*const waits[KINDS])(uint64_t) = {wait_0, wait_1, wait_2, wait_3};
    struct times start = times_now(schedstat);
    waits[kind](ns);
    ADD(truth->wait_ns[kind], blocked_since(start, schedstat));
}

static int open_schedstat(void)
{
    return open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
}

static void *serve(void *argument)
{
    static void (*const works[KINDS])(uint64_t) = {work_0, work_1, work_2, work_3};
    struct role role = *(struct role *)argument;
    int schedstat = open_schedstat();
    struct times start = times_now(schedstat);
    free(argument);
    uint64_t round_queued_ns;
    do {
        round_queued_ns = queued_ns(schedstat);
        works[choose(&role.random, role.work_weights)](draw(&role.random, 2 * role.work_ns) + 1);
        if (role.leaks)
            leak(&role);
        uint32_t kind =
            role.beat_ns && draw(&role.random, 2) ? 3 : choose(&role.random, role.wait_weights);
        timed_wait(kind, kind == 3 ? role.beat_ns : draw(&role.random, 2 * role.wait_ns),
                   schedstat);
        if (role.burst_ns && clock_ns(CLOCK_MONOTONIC) / role.burst_ns % 2)
            timed_wait(3, role.burst_ns, schedstat);
    } while (clock_ns(CLOCK_MONOTONIC) < role.end_ns);
    uint64_t blocked_ns = blocked_since(start, schedstat);
    ADD(truth->blocked_ns, blocked_ns);
    ADD(truth->last_queued_ns, queued_ns(schedstat) - round_queued_ns);
    ADD(truth->cpu_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID));
    close(schedstat);
    return NULL;
}

static struct role draw_role(uint64_t *random)
{
    struct role role = {.work_ns = draw_size(random, 100 * US, 6),
                        .wait_ns = draw_size(random, 100 * US, 8)};
    role.beat_ns = draw(random, 3) ? 0 : 10 * MS << draw(random, 2);
    role.burst_ns = draw(random, 4) ? 0 : draw_size(random, 50 * MS, 2);
    for (int kind = 0; kind < KINDS; kind++) {
        role.work_weights[kind] = 1U << draw(random, 5);
        role.wait_weights[kind] = kind < 3 ? 1U << draw(random, 5) : 0;
        role.leak_weights[kind] = 1U << draw(random, 5);
    }
    return role;
}

static struct role *cast(struct role role, uint64_t *random, uint64_t end_ns)
{
    struct role *copy = malloc(sizeof role);
    if (!copy)
        abort();
    *copy = role;
    copy->random = draw(random, UINT32_MAX);
    copy->end_ns = end_ns;
    return copy;
}

static pthread_t threads[MOST_THREADS];
static int thread_count;

static void start(struct role *role, bool is_child)
{
    if (!is_child) {
        if (pthread_create(&threads[thread_count++], NULL, serve, role) != 0)
            abort();
    } else if (fork()) {
        free(role);
    } else {
        serve(role);
        ADD(truth->children_cpu_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID));
        exit(0);
    }
}

static APART void oversee(uint64_t *random)
{
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + SERVING_NS;
    for (uint64_t i = 1 + draw(random, 4); i; i--) {
        struct role role = draw_role(random);
        role.leaks = !thread_count;
        start(cast(role, random, end_ns), !role.leaks && !draw(random, 3));
    }
    struct role brief = draw_role(random);
    uint64_t life_ns = draw_size(random, 2 * MS, 7), way = draw(random, 3);
    brief.burst_ns = 0;
    while (way && thread_count < MOST_THREADS && clock_ns(CLOCK_MONOTONIC) + 2 * life_ns < end_ns) {
        start(cast(brief, random, clock_ns(CLOCK_MONOTONIC) + draw(random, 2 * life_ns)), way == 2);
        usleep((useconds_t)((10 * MS + draw(random, 2 * life_ns)) / US));
    }
    while (thread_count)
        pthread_join(threads[--thread_count], NULL);
    while (wait(NULL) > 0) {
    }
}

static void put_kinds(const char *name, const uint64_t values[KINDS])
{
    printf("\"%s\": {", name);
    for (int kind = 0; kind < KINDS; kind++)
        printf("\"%s_%d\": %llu%s", name, kind, (unsigned long long)values[kind],
               kind + 1 < KINDS ? ", " : "}, ");
}

static APART void await_line(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

int main(int count, char **arguments)
{
    uint64_t random = count > 1 ? strtoull(arguments[1], NULL, 10) * 0x9e3779b97f4a7c15 : 0;
    truth = mmap(NULL, sizeof *truth, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    await_line();
    int schedstat = open_schedstat();
    struct times begun = times_now(schedstat);
    oversee(&random);
    truth->blocked_ns += blocked_since(begun, schedstat);
    truth->cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - begun.cpu_ns;
    printf("{");
    put_kinds("work", truth->work_ns);
    put_kinds("wait", truth->wait_ns);
    put_kinds("leak", truth->leaked_bytes);
    printf("\"last_queued_ns\": %llu, ", (unsigned long long)truth->last_queued_ns);
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    timeradd(&children.ru_utime, &children.ru_stime, &children.ru_utime);
    uint64_t all_ns =
        ((uint64_t)children.ru_utime.tv_sec * MS + (uint64_t)children.ru_utime.tv_usec) * US;
    printf("\"cpu_ns\": %llu, \"blocked_ns\": %llu, \"start_ns\": %llu, \"exits_ns\": %lld}\n",
           (unsigned long long)truth->cpu_ns, (unsigned long long)truth->blocked_ns,
           (unsigned long long)begun.cpu_ns, (long long)(all_ns - truth->children_cpu_ns));
    return 0;
}
