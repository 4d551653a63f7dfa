#include "core/sampler/lock_wait.h"

#include "core/util/proc.h"

enum {
    OP_WAIT = 0,
    OP_LOCK_PI = 6,
    OP_WAIT_BITSET = 9,
    OP_LOCK_PI2 = 13,
    OP_MASK = 127,
    OP_PRIVATE = 128
};
#define HAS_WAITERS UINT32_C(0x80000000)
#define TID_MASK UINT32_C(0x3fffffff)
#define CONTENDED 2
#define MUSL_PLAIN_MUTEX (HAS_WAITERS | EBUSY)
/* musl's conditions wait for a word in the waiter's own frame. */
#define OWN_FRAME_BYTES 512

struct glibc_mutex {
    uint32_t lock, count, owner, users, kind;
};
#define MUTEX_KINDS 0x3ff

struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, unused[2], writer;
};
enum { RWLOCK_WRITE_PHASE = 1, RWLOCK_WRITE_LOCKED = 2, RWLOCK_READER = 8 };

static bool peek(const struct target *target, void *to, uint64_t address, size_t bytes)
{
    return target_may_peek(target) && proc_peek(target_reader(target), to, address, bytes) == bytes;
}

/* glibc's inner locks wait alike, and have other things where a mutex has its owner. */
static uint32_t mutex_owner(const struct target *target, uint64_t futex)
{
    struct glibc_mutex mutex;
    bool is_held = peek(target, &mutex, futex, sizeof mutex) && mutex.lock &&
                   mutex.lock <= CONTENDED && mutex.users && mutex.users <= TID_MASK &&
                   mutex.kind <= MUTEX_KINDS;
    return is_held ? mutex.owner : 0;
}

/* One for two threads waits for the same value as a mutex, in its second round. */
static bool is_barrier(const struct target *target, uint64_t futex)
{
    struct {
        uint32_t arrivals, round, count;
    } barrier;
    return peek(target, &barrier, futex - sizeof barrier.arrivals, sizeof barrier) &&
           barrier.arrivals == CONTENDED + 1 && barrier.count == CONTENDED;
}

/* Readers are not known by name. */
static bool is_rwlock(const struct target *target, uint64_t address, uint32_t *writer)
{
    struct glibc_rwlock lock;
    if (address % sizeof address || !peek(target, &lock, address, sizeof lock) || lock.unused[0] ||
        lock.unused[1] || !(lock.readers & RWLOCK_WRITE_LOCKED) || lock.phase_futex > 3 ||
        (lock.writers_futex | CONTENDED) != 3)
        return false;
    *writer = lock.readers & RWLOCK_WRITE_PHASE ? lock.writer : 0;
    return *writer || lock.readers >= RWLOCK_READER;
}

/* What glibc waits for with an absolute time limit, or with none. */
static struct lock_wait wait_with_bitset(const struct target *target, uint64_t futex,
                                         uint32_t value, bool is_private)
{
    struct lock_wait wait = {WAIT_RWLOCK};
    if ((value | 1) == 3 &&
        (is_rwlock(target, futex - offsetof(struct glibc_rwlock, phase_futex), &wait.holder) ||
         is_rwlock(target, futex - offsetof(struct glibc_rwlock, writers_futex), &wait.holder)))
        return wait;
    if (value == CONTENDED && (wait.holder = mutex_owner(target, futex)))
        return (struct lock_wait){WAIT_MUTEX, wait.holder, true};
    /* A join waits for the kernel to clear the other thread's id. */
    return (struct lock_wait){is_private || !value ? WAIT_CONDITION : WAIT_OTHER};
}

struct lock_wait lock_wait_of(const struct target *target, const uint64_t arguments[6], uint64_t sp)
{
    uint64_t futex = arguments[0];
    uint32_t op = (uint32_t)arguments[1] & OP_MASK, value = (uint32_t)arguments[2], word = 0;
    if (op == OP_LOCK_PI || op == OP_LOCK_PI2)
        return (struct lock_wait){WAIT_MUTEX,
                                  peek(target, &word, futex, sizeof word) ? word & TID_MASK : 0};
    if (op != OP_WAIT && op != OP_WAIT_BITSET)
        return (struct lock_wait){WAIT_OTHER};
    if (value == MUSL_PLAIN_MUTEX)
        return (struct lock_wait){WAIT_MUTEX};
    if (value == UINT32_MAX)
        return (struct lock_wait){WAIT_RWLOCK};
    /* A robust mutex, and musl's others, hold their owner's id. */
    if (value & HAS_WAITERS && value & TID_MASK)
        return (struct lock_wait){
            WAIT_MUTEX, peek(target, &word, futex, sizeof word) ? word & TID_MASK : 0, true};
    if (op == OP_WAIT_BITSET)
        return wait_with_bitset(target, futex, value, arguments[1] & OP_PRIVATE);
    if (value != CONTENDED)
        return (struct lock_wait){WAIT_OTHER};
    uint32_t owner = mutex_owner(target, futex);
    if (!owner && is_barrier(target, futex))
        return (struct lock_wait){WAIT_OTHER};
    return (struct lock_wait){!owner && futex - sp < OWN_FRAME_BYTES ? WAIT_CONDITION : WAIT_MUTEX,
                              owner};
}
