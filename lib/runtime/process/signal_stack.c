#include "runtime/process/signal_stack.h"

#include "core/shm/segment.h"
#include "runtime/process/os.h"

#include <signal.h>
#include <unistd.h>

/* The host's handlers that ask for an alternate stack run on it too. Pages count only once used. */
#define STACK_BYTES (1024 * KIB)
#define GUARD_BYTES (64 * KIB)
#define MOST_SLOTS (SEGMENT_MAX_CAP_BYTES / (32 * KIB))

struct lent_stack {
    char *memory;
    uint32_t tid;
};

static struct lent_stack *table;
static bool is_on;

void signal_stack_switch(bool is_wanted)
{
    if (is_wanted && !table)
        store_release(&table, pages_map(MOST_SLOTS * sizeof *table)); /* order(stacks) */
    store_relaxed(&is_on, is_wanted);
}

/* After mlockall it would all be resident. Only locked pages cannot be dropped. */
static char *make_stack(void)
{
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (madvise(memory, GUARD_BYTES + STACK_BYTES, MADV_DONTNEED) != 0 && errno == EINVAL)
        munlock(memory, GUARD_BYTES + STACK_BYTES);
    if (mprotect(memory + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) == 0)
        return memory;
    munmap(memory, GUARD_BYTES + STACK_BYTES);
    return NULL;
}

void signal_stack_give(uint32_t slot)
{
    /* order(stacks): acquire, so the table is mapped. */
    struct lent_stack *all = load_relaxed(&is_on) ? load_acquire(&table) : NULL, own = {0};
    int saved = errno;
    stack_t present;
    if (all && (slot < MOST_SLOTS || (pid_t)os_tid() == getpid()) &&
        sigaltstack(NULL, &present) == 0 && present.ss_flags & SS_DISABLE) {
        struct lent_stack *lent = slot < MOST_SLOTS ? &all[slot] : &own;
        if (!lent->memory || os_thread_exists(lent->tid))
            lent->memory = make_stack();
        lent->tid = os_tid();
        if (lent->memory)
            sigaltstack(&(stack_t){.ss_sp = lent->memory + GUARD_BYTES, .ss_size = STACK_BYTES},
                        NULL);
    }
    errno = saved;
}

void signal_stack_forget(void)
{
    if (table)
        munmap(table, MOST_SLOTS * sizeof *table);
    table = NULL;
}
