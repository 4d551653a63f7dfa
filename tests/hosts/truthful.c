/* truthful LOAD MILLISECONDS SEED [BUSY-NS]: runs a load that is too busy for the budget, and
 * prints the truth about each of its paths as JSON. It is linked with either real_clock.c or
 * fake_clock.c. */
#include "truthful.h"

#include <ringprof/ringprof.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CROWD 16
#define MS UINT64_C(1000000)
/* Durations are counted in fine steps, and past those in coarse ones. */
#define FINE_NS UINT64_C(8)
#define STEPS UINT64_C(32768)
#define COARSE_NS UINT64_C(8192)

enum path {
    LOOP,
    LOOP_GET,
    LOOP_SET,
    LOOP_FLUSH,
    GET,
    SET,
    FRONT,
    FRONT_GET,
    BACK,
    BACK_GET,
    PATHS
};
static const char *const spellings[PATHS] = {"loop", "loop/get", "loop/set", "loop/flush",
                                             "get",  "set",      "front",    "front/get",
                                             "back", "back/get"};

struct truth {
    uint64_t calls, total_ns;
    uint32_t steps[2 * STEPS];
};

struct load {
    struct truth truths[PATHS];
    unsigned seed;
};

static uint64_t end_ns, busy_ns = 500;

/* The probes lie between the two pairs of readings, and so do half of the interruptions there. The
 * inner pair leaves out half of each of its readings, so one is measured along with the call. */
static void note(struct load *load, enum path path, uint64_t inside_ns, uint64_t outside_ns,
                 uint64_t reading_ns)
{
    struct truth *truth = &load->truths[path];
    uint64_t ns = inside_ns + reading_ns;
    truth->calls++;
    truth->total_ns += (inside_ns + outside_ns) / 2;
    truth->steps[ns < STEPS * FINE_NS
                     ? ns / FINE_NS
                     : STEPS + (ns < STEPS * COARSE_NS ? ns / COARSE_NS : STEPS - 1)]++;
}

#define MEASURED(load, path, name, ...)                                      \
    do {                                                                     \
        uint64_t inside_ns, reading_ns, before_ns = clock_now_ns();          \
        {                                                                    \
            RINGPROF_SCOPE(name);                                            \
            uint64_t start_ns = clock_now_ns();                              \
            reading_ns = clock_now_ns() - start_ns;                          \
            __VA_ARGS__;                                                     \
            inside_ns = clock_now_ns() - start_ns;                           \
        }                                                                    \
        note(load, path, inside_ns, clock_now_ns() - before_ns, reading_ns); \
    } while (0)

static __attribute__((noinline)) void get(struct load *load, enum path path, uint64_t ns)
{
    MEASURED(load, path, "get", clock_work(ns));
}

static __attribute__((noinline)) void set(struct load *load, enum path path, uint64_t ns)
{
    MEASURED(load, path, "set", clock_work(ns));
}

static uint64_t draw(struct load *load, unsigned below)
{
    return (unsigned)rand_r(&load->seed) % below;
}

static __attribute__((noinline)) void steady_turn(struct load *load)
{
    for (int i = 0; i < 100; i++)
        get(load, LOOP_GET, 400 + draw(load, 300));
    MEASURED(load, LOOP_FLUSH, "flush", clock_work(20000));
}

static void steady(struct load *load)
{
    MEASURED(load, LOOP, "loop", steady_turn(load));
}

/* A quiet 0.7 s of slow calls, and then as long flat out, with calls of `busy_ns`. */
static void bursty(struct load *load)
{
    if (clock_now_ns() / (700 * MS) % 2) {
        get(load, GET, 100000);
        clock_sleep(300000);
    } else if (draw(load, 8)) {
        get(load, GET, busy_ns);
    } else {
        set(load, SET, 2000);
    }
}

/* By the count of calls, and in step with the kernel's tick. */
static void periodic_turn(struct load *load)
{
    for (int i = 0; i < 16; i++) {
        if (clock_now_ns() % MS < MS / 4)
            set(load, LOOP_SET, 1000);
        else
            get(load, LOOP_GET, i % 4 ? 500 : 3000);
    }
}

static void periodic(struct load *load)
{
    MEASURED(load, LOOP, "loop", periodic_turn(load));
}

static void bimodal(struct load *load)
{
    get(load, GET, draw(load, 20) ? 500 : 20000);
    set(load, SET, draw(load, 300) ? 600 : 200000);
}

static __attribute__((noinline)) void gets_of(struct load *load, enum path path, int count,
                                              uint64_t ns)
{
    while (count--)
        get(load, path, ns);
}

static void callers(struct load *load)
{
    MEASURED(load, FRONT, "front", gets_of(load, FRONT_GET, 10, 500));
    MEASURED(load, BACK, "back", gets_of(load, BACK_GET, 2, 4000); clock_work(3000));
}

static void rootless(struct load *load)
{
    get(load, GET, 600);
    clock_work(500);
    set(load, SET, 1500);
}

static void (*turn)(struct load *load);

static void *run(void *load)
{
    while (clock_now_ns() < end_ns)
        turn(load);
    return NULL;
}

static uint64_t percentile_ns(const struct load *loads, int count, enum path path, uint64_t rank)
{
    uint64_t step = 0;
    for (uint64_t seen = 0; seen < rank; step++) {
        for (int i = 0; i < count; i++)
            seen += loads[i].truths[path].steps[step];
    }
    return step <= STEPS ? step * FINE_NS - FINE_NS / 2
                         : (step - STEPS) * COARSE_NS - COARSE_NS / 2;
}

static void print_truth(const struct load *loads, int count)
{
    const char *separator = "{";
    for (enum path path = 0; path < PATHS; path++) {
        unsigned long calls = 0, total_ns = 0;
        for (int i = 0; i < count; i++) {
            calls += loads[i].truths[path].calls;
            total_ns += loads[i].truths[path].total_ns;
        }
        if (!calls)
            continue;
        printf("%s\"%s\":{\"calls\":%lu,\"total_ns\":%lu,\"p50_ns\":%lu,\"p99_ns\":%lu}", separator,
               spellings[path], calls, total_ns,
               (unsigned long)percentile_ns(loads, count, path, (calls + 1) / 2),
               (unsigned long)percentile_ns(loads, count, path, calls - calls / 100));
        separator = ",";
    }
    puts("}");
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*turn)(struct load *load);
        int threads;
    } kinds[] = {{"steady", steady, 1},    {"bursty", bursty, 1},   {"periodic", periodic, 1},
                 {"bimodal", bimodal, 1},  {"callers", callers, 1}, {"rootless", rootless, 1},
                 {"crowd", steady, CROWD}, {"rival", steady, 1}};
    static struct load loads[CROWD];
    pthread_t threads[CROWD];
    int thread_count = 0;
    for (size_t i = 0; count >= 4 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(arguments[1], kinds[i].name) == 0) {
            turn = kinds[i].turn;
            thread_count = kinds[i].threads;
        }
    }
    if (!thread_count)
        return 2;
    unsigned seed = (unsigned)strtoul(arguments[3], NULL, 10);
    if (count > 4)
        busy_ns = strtoul(arguments[4], NULL, 10);
    clock_start(seed);
    if (strcmp(arguments[1], "rival") == 0)
        clock_add_rival();
    end_ns = clock_now_ns() + strtoul(arguments[2], NULL, 10) * MS;
    for (int i = 0; i < thread_count; i++) {
        loads[i].seed = seed * CROWD + (unsigned)i;
        if (i && pthread_create(&threads[i], NULL, run, &loads[i]) != 0)
            return 1;
    }
    run(&loads[0]);
    for (int i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    print_truth(loads, thread_count);
    return 0;
}
