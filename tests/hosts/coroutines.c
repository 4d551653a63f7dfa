/* Hosts whose stacks are not their threads'. musl has no makecontext. */
#include "host.h"

#ifdef __GLIBC__
#include <alloca.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    PAGE_BYTES = 4096,
    SMALL_BYTES = 16384,
    SPARE_BYTES = 1500,
    FIBER_BYTES = 65536,
    FIBERS = 32
};

static volatile unsigned long sink;

static char *map(size_t bytes)
{
    void *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void prepare(ucontext_t *fiber, stack_t stack, void (*run)(void), ucontext_t *back)
{
    CHECK(getcontext(fiber) == 0);
    fiber->uc_stack = stack;
    fiber->uc_link = back;
    makecontext(fiber, run, 0);
}

static void run_on(stack_t stack, void (*run)(void))
{
    ucontext_t back, fiber;
    prepare(&fiber, stack, run, &back);
    CHECK(swapcontext(&back, &fiber) == 0);
}

static NOT_INLINED void spin_near_the_end(void)
{
    volatile char *used = alloca(SMALL_BYTES - SPARE_BYTES);
    used[0] = 1;
    for (long i = 0; i < 20000000; i++)
        sink += (unsigned long)i;
}

static bool must_end;

static void *spin_on_small_stack(void *unused)
{
    char *memory = map(PAGE_BYTES + SMALL_BYTES);
    CHECK(mprotect(memory, PAGE_BYTES, PROT_NONE) == 0);
    while (!is_set(&must_end))
        run_on((stack_t){.ss_sp = memory + PAGE_BYTES, .ss_size = SMALL_BYTES}, spin_near_the_end);
    return unused;
}

static void *await_end(void *unused)
{
    checkpoint();
    set_flag(&must_end);
    return unused;
}

/* The main thread and another, neither with scopes, have no room for a signal's frame. */
SCENARIO(small_stacks)
{
    pthread_t other = spawn(spin_on_small_stack, NULL);
    spawn(await_end, NULL);
    spin_on_small_stack(NULL);
    pthread_join(other, NULL);
}

static NOT_INLINED void allocate_here(void)
{
    for (int i = 0; i < 10; i++) {
        char *volatile block = malloc(16384);
        free(block);
    }
}

static struct fiber {
    ucontext_t context;
    char *stack;
    bool has_ended;
} fibers[FIBERS], *current;
static ucontext_t scheduler;
static unsigned seed = 1;

static void serve(void)
{
    for (int requests = rand_r(&seed) % 20; requests-- >= 0;) {
        allocate_here();
        CHECK(swapcontext(&current->context, &scheduler) == 0);
    }
    current->has_ended = true;
}

/* Their stacks lie side by side just under the thread's, and each goes when its fiber ends. */
static void *schedule(void *room)
{
    for (size_t turn = 0; turn < 20000; turn++) {
        struct fiber *fiber = current = &fibers[turn % FIBERS];
        if (!fiber->stack && (turn < FIBERS || rand_r(&seed) % 10 == 0)) {
            *fiber = (struct fiber){.stack = (char *)room + turn % FIBERS * FIBER_BYTES};
            CHECK(mprotect(fiber->stack, FIBER_BYTES, PROT_READ | PROT_WRITE) == 0);
            prepare(&fiber->context, (stack_t){.ss_sp = fiber->stack, .ss_size = FIBER_BYTES},
                    serve, &scheduler);
        }
        if (fiber->stack)
            CHECK(swapcontext(&scheduler, &fiber->context) == 0);
        if (fiber->stack && fiber->has_ended) {
            CHECK(mprotect(fiber->stack, FIBER_BYTES, PROT_NONE) == 0);
            fiber->stack = NULL;
        }
    }
    allocate_here();
    return NULL;
}

SCENARIO(stacks_that_vanish)
{
    const size_t thread_bytes = 1 << 20, fibers_bytes = (size_t)FIBERS * FIBER_BYTES;
    char *room = map(fibers_bytes + thread_bytes);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstack(&attributes, room + fibers_bytes, thread_bytes) == 0);
    CHECK(pthread_create(&thread, &attributes, schedule, room) == 0);
    pthread_join(thread, NULL);
}

/* The same, in one of the main thread's own frames. */
SCENARIO(stacks_in_a_frame)
{
    char *room = alloca((size_t)FIBERS * FIBER_BYTES + PAGE_BYTES);
    room += -(uintptr_t)room % PAGE_BYTES;
    memset(room, 0, (size_t)FIBERS * FIBER_BYTES);
    schedule(room);
    CHECK(mprotect(room, (size_t)FIBERS * FIBER_BYTES, PROT_READ | PROT_WRITE) == 0);
}

/* On the first free pages under the main thread's descriptor. Stops at a checkpoint afterwards. */
SCENARIO(stack_near_the_descriptor)
{
    char *stack = MAP_FAILED;
    allocate_here();
    for (uintptr_t at = pthread_self() / FIBER_BYTES * FIBER_BYTES; stack == MAP_FAILED;
         at -= FIBER_BYTES)
        stack = mmap((void *)at, FIBER_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    run_on((stack_t){.ss_sp = stack, .ss_size = FIBER_BYTES}, allocate_here);
    checkpoint();
}
#endif
