/* Hosts for heap profiles. Each function whose name ends in `_here` is an allocator's caller. */
#include "host.h"

#include <dlfcn.h>
#include <malloc.h>
#include <ringprof/heap.h>
#include <sys/mman.h>
#include <ucontext.h>

#define MEGA 1000000
#define MAILBOXES 256

static void *volatile kept;

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are meant */
#define KEEPER(name, call)                                 \
    static NOT_INLINED void name(size_t bytes, long count) \
    {                                                      \
        for (size_t i = 0; i < (size_t)count; i++) {       \
            void *block = NULL;                            \
            CHECK((call) && block);                        \
            kept = block;                                  \
        }                                                  \
    }
KEEPER(leak_here, block = malloc(bytes))
KEEPER(huge_here, block = malloc(bytes + 1))
KEEPER(calloc_here, block = calloc(2, bytes / 2))
KEEPER(realloc_here, block = realloc(malloc(bytes / 4), bytes))
KEEPER(reallocarray_here, block = reallocarray(NULL, 4, bytes / 4))
KEEPER(posix_memalign_here, posix_memalign(&block, 64, bytes) == 0)
KEEPER(aligned_alloc_here, block = aligned_alloc(64, bytes))
KEEPER(memalign_here, block = memalign(64, bytes))
KEEPER(valloc_here, block = valloc(bytes))

/* BYTES COUNT: each of the family keeps that many blocks. */
SCENARIO(family)
{
    void (*const all[])(size_t, long) = {leak_here,         calloc_here,         realloc_here,
                                         reallocarray_here, posix_memalign_here, aligned_alloc_here,
                                         memalign_here,     valloc_here};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        all[i]((size_t)number_argument(0), number_argument(1));
    huge_here((size_t)20 * MEGA, 10);
    say("%zu", malloc_usable_size(kept));
}

static void *mailboxes[MAILBOXES];

static NOT_INLINED void churn_here(size_t bytes, unsigned *seed)
{
    RINGPROF_SCOPE("churn");
    errno = EDOM;
    void *block = malloc(bytes);
    free(__atomic_exchange_n(&mailboxes[rand_r(seed) % MAILBOXES], block, __ATOMIC_ACQ_REL));
    CHECK(block && errno == EDOM);
}

/* A thousandth of it leaks. */
static void *churn(void *index)
{
    unsigned seed = (unsigned)*(long *)index;
    uint64_t start_ns = now_ns();
    for (long mega = 1; mega <= number_argument(1); mega++) {
        RINGPROF_SCOPE("request");
        for (int i = 0; i < 250; i++) {
            churn_here(1000, &seed);
            churn_here(3000, &seed);
        }
        leak_here(1000, 1);
        while (now_ns() - start_ns < (uint64_t)(mega * number_argument(2)) * 1000)
            usleep(1000);
    }
    return NULL;
}

/* THREADS MB MICROSECONDS: for each line, each thread allocates that much, a MB in that time at the
 * soonest. Any thread may be the one to free a block. */
SCENARIO(churn)
{
    while (checkpoint())
        run_threads(number_argument(0), churn);
}

/* For each line it frees what it got for the last, and gets 50 MB. */
SCENARIO(replaces)
{
    static void *blocks[5000];
    do {
        for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
            free(blocks[i]);
            CHECK(blocks[i] = malloc(10000));
        }
    } while (checkpoint());
}

/* It keeps 100 MB, and then for each line 20 MB more elsewhere, which it touches. */
SCENARIO(grows)
{
    huge_here((size_t)10 * MEGA, 10);
    while (checkpoint()) {
        for (int i = 0; i < 20; i++) {
            leak_here(MEGA, 1);
            memset(kept, 1, MEGA);
        }
    }
}

static NOT_INLINED char *append_here(char *buffer, size_t bytes)
{
    CHECK(buffer = realloc(buffer, bytes));
    buffer[bytes - 1] = 1;
    return buffer;
}

/* BYTES MICROSECONDS: a buffer grows to 100 MB in such steps, with such pauses. */
SCENARIO(appends)
{
    char *buffer = NULL;
    size_t step = (size_t)number_argument(0);
    long pause_us = number_argument(1);
    leak_here(100000, 200);
    for (size_t bytes = step; bytes <= (size_t)100 * MEGA; bytes += step) {
        buffer = append_here(buffer, bytes);
        if (pause_us)
            usleep((useconds_t)pause_us);
    }
    kept = buffer;
}

SCENARIO(fails_to_grow)
{
    huge_here((size_t)50 * MEGA, 1);
    void *block = kept;
    for (int i = 0; i < 1000; i++)
        CHECK(!realloc(block, (size_t)1 << 60) && errno == ENOMEM);
}

/* Of 100 GB that keep coming at the same address, a hundredth stays. */
SCENARIO(mostly_frees)
{
    for (int i = 1; i <= 1000000; i++) {
        leak_here(100000, 1);
        if (i % 100)
            free(kept);
    }
}

/* For two seconds it churns blocks of 4 MB, and leaks 40 MB in small ones. */
SCENARIO(large_churn)
{
    for (int i = 0; i < 2000; i++) {
        for (uint64_t until_ns = now_ns() + 1000000; now_ns() < until_ns; free(kept))
            huge_here((size_t)4 * MEGA, 1);
        leak_here(1000, 20);
    }
}

static void *cache[2000];

static NOT_INLINED void cache_here(size_t index)
{
    free(__atomic_exchange_n(&cache[index], malloc(100000), __ATOMIC_ACQ_REL));
}

static void *replace_entries(void *index)
{
    unsigned seed = (unsigned)(*(long *)index + (long)now_ns());
    for (int i = 0; i < 125; i++) {
        cache_here((size_t)rand_r(&seed) % (sizeof cache / sizeof *cache));
        leak_here(500, 10);
        usleep(1000);
    }
    return NULL;
}

/* For each line, 16 threads replace most of a cache of 200 MB, and leak 10 MB. */
SCENARIO(steady_cache)
{
    for (size_t i = 0; i < sizeof cache / sizeof *cache; i++)
        cache_here(i);
    while (checkpoint())
        run_threads(16, replace_entries);
}

/* It maps and touches 100 MB at the start and for each line, and leaks 4 MB. */
SCENARIO(maps)
{
    do {
        char *arena = mmap(NULL, (size_t)100 * MEGA, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(arena != MAP_FAILED);
        memset(arena, 1, (size_t)100 * MEGA);
        leak_here((size_t)4 * MEGA, 1);
        memset(kept, 1, (size_t)4 * MEGA);
    } while (checkpoint());
}

static NOT_INLINED void pool_here(char *block)
{
    RINGPROF_SCOPE("carve");
    ringprof_heap_alloc(block, 1000);
}

/* Of 100 MB in blocks from a pool, half go back. The pool itself comes from malloc. */
SCENARIO(pool_blocks)
{
    huge_here((size_t)100 * MEGA, 1);
    char *pool = kept;
    for (size_t i = 0; i < 100000; i++)
        pool_here(pool + i * 1000);
    for (size_t i = 0; i < 50000; i++)
        ringprof_heap_free(pool + i * 1000);
}

static void at_thread_end(void *block)
{
    free(block);
    leak_here(100000, 1);
}

static void *briefly(void *key)
{
    CHECK(pthread_setspecific(*(pthread_key_t *)key, malloc(100000)) == 0);
    return NULL;
}

static void in_coroutine(void)
{
    calloc_here(100000, 100);
}

__attribute__((constructor)) static void before_main(void)
{
    if (getenv("ALLOCATE_EARLY"))
        memalign_here(100000, 100);
}

/* LIBRARY: allocates in odd places, 10 MB in each. */
SCENARIO(odd_places)
{
    pthread_key_t key;
    CHECK(pthread_key_create(&key, at_thread_end) == 0);
    for (size_t i = 0; i < 100; i++) {
        pthread_join(spawn(briefly, &key), NULL);
        CHECK(dlclose(dlopen(text_argument(0), RTLD_NOW)) == 0);
    }
#ifdef __GLIBC__
    ucontext_t here, there;
    char *stack = mmap(NULL, MEGA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(stack, 65536, PROT_READ | PROT_WRITE) == 0 && getcontext(&there) == 0);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 65536};
    there.uc_link = &here;
    makecontext(&there, in_coroutine, 0);
    CHECK(swapcontext(&here, &there) == 0);
#else
    in_coroutine();
#endif
    pid_t child = fork();
    if (!child) {
        free(kept);
        valloc_here(100000, 100);
        say("%d", getpid());
        exit(0);
    }
    reap(child);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

/* Twenty children that each allocate the same. */
SCENARIO(twins)
{
    leak_here(1000, 1000);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (!child) {
            calloc_here(1000, 4000);
            exit(0);
        }
        reap(child);
    }
}
