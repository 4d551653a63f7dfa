#include "runtime/process/signal_stack.h"

#include "runtime/process/os.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The host's handlers that ask for an alternate stack run on it too. Pages count only once used. */
#define STACK_BYTES MIB
#define GUARD_BYTES (64 * KIB)
#define MOST_STACKS 4096
#define RESERVED UINT32_MAX
#define LEAST_SPARE 8

/* AddressSanitizer gives each thread a stack, and at its end unmaps whichever it finds. */
extern void __asan_init(void) __attribute__((weak)); /* NOLINT(bugprone-reserved-identifier) */

static struct signal_stack *table;
static uint32_t capacity = LEAST_SPARE; /* the part of the table that is in use */
static RINGPROF_TLS_ struct signal_stack *taken;

void signal_stack_begin(void)
{
    if (!table)
        store_release(&table, pages_map(MOST_STACKS * sizeof *table)); /* order(stacks) */
}

/* order(stacks): acquire, so the table is mapped. */
#define EACH_STACK(stack)                                                 \
    for (struct signal_stack *all = load_acquire(&table), *(stack) = all; \
         all && (stack) < all + load_relaxed(&capacity); (stack)++)

static struct signal_stack *reserve_free(void)
{
    EACH_STACK (stack) {
        /* order(lent): acquire, so its memory is known. */
        if (!load_relaxed(&stack->tid) && swap_if_acq_rel(&stack->tid, &(uint32_t){0}, RESERVED))
            return stack;
    }
    return NULL;
}

/* Leaves as many free as are in use, so that this is seldom needed. */
static void free_those_of_ended_threads(void)
{
    uint32_t used = 0, seen = load_relaxed(&capacity);
    EACH_STACK (stack) {
        uint32_t tid = load_relaxed(&stack->tid);
        used += tid == RESERVED || (tid && os_thread_exists(tid)) ||
                !swap_if_acq_rel(&stack->tid, &tid, 0); /* order(lent) */
    }
    swap_if_relaxed(&capacity, &seen,
                    (uint32_t)min_u64(max_u64(seen, 2 * used + LEAST_SPARE), MOST_STACKS));
}

struct signal_stack *signal_stack_reserve(void)
{
    static uint32_t refusals;
    int saved = errno;
    struct signal_stack *stack = reserve_free();
    if (!stack && load_relaxed(&table) &&
        (load_relaxed(&capacity) < MOST_STACKS ||
         add_relaxed(&refusals, 1) % (MOST_STACKS / 8) == 0)) {
        free_those_of_ended_threads();
        stack = reserve_free();
    }
    errno = saved;
    return stack;
}

void signal_stack_return(struct signal_stack *stack)
{
    store_release(&stack->tid, 0); /* order(lent): release, or the next thread could map another */
}

static bool install(struct signal_stack *stack)
{
    stack_t present;
    if (sigaltstack(NULL, &present) != 0)
        return false;
    if (__asan_init || !(present.ss_flags & SS_DISABLE))
        return true;
    if (!stack->memory && (stack->memory = pages_map(GUARD_BYTES + STACK_BYTES)))
        mprotect(stack->memory, GUARD_BYTES, PROT_NONE);
    return stack->memory &&
           sigaltstack(&(stack_t){.ss_sp = stack->memory + GUARD_BYTES, .ss_size = STACK_BYTES},
                       NULL) == 0;
}

void signal_stack_take(struct signal_stack *stack)
{
    int saved = errno;
    taken = stack;
    store_release(&stack->tid, install(stack) ? os_tid() : 0); /* order(lent) */
    errno = saved;
}

void signal_stack_give(void)
{
    struct signal_stack *stack =
        likely(!load_relaxed(&table) || taken) ? NULL : signal_stack_reserve();
    if (stack)
        signal_stack_take(stack);
}

bool signal_stack_has(uint32_t tid)
{
    EACH_STACK (stack) {
        if (load_relaxed(&stack->tid) == tid)
            return true;
    }
    return false;
}

void signal_stack_signal_others(int signal)
{
    uint32_t pid = (uint32_t)getpid(), own = os_tid();
    EACH_STACK (stack) {
        uint32_t tid = load_relaxed(&stack->tid);
        if (tid && tid != RESERVED && tid != own)
            syscall(SYS_tgkill, pid, tid, signal);
    }
}

void signal_stack_after_fork(void)
{
    EACH_STACK (stack) {
        if (stack->tid)
            stack->tid = stack == taken ? os_tid() : 0;
    }
}
