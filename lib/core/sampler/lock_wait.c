/* The value that a thread waits for means something else in each object of each libc. So an object
 * counts only if the operation, the value and the fields around the word all fit. In the comments,
 * a star marks the field that is waited for. Fields have 32 bits, but pointers and those in
 * brackets 64. */
#include "core/sampler/lock_wait.h"

#include "core/util/proc.h"

enum {
    OP_WAIT = 0,
    OP_LOCK_PI = 6,
    OP_WAIT_BITSET = 9,
    OP_LOCK_PI2 = 13,
    OP_MASK = 127,
    OP_PRIVATE = 128,
    OP_REALTIME = 256
};
enum {
    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_WRITE_LOCKED = 2,
    RWLOCK_READERS_WAIT = 4,
    RWLOCK_READER = 8
};
#define MUTEX_TYPES 3U
enum { MUTEX_RECURSIVE = 1, GLIBC_ROBUST = 16, GLIBC_ELISION = 0x300 };
enum { MUSL_INHERITS = 8, MUSL_HAS_OWNER = 15 };
#define SHARED 128U /* between processes, in most objects of both */
#define HAS_WAITERS UINT32_C(0x80000000)
#define TID_MASK UINT32_C(0x3fffffff)
#define MOST_THREADS (UINT32_C(1) << 22)
#define CONTENDED 2
/* A word so near to the sp is a local of libc's. Below the second, not even a semaphore in the
 * frame of the caller can lie. */
#define OWN_FRAME_BYTES 512
#define INNERMOST_FRAMES_BYTES 112
#define FIELDS_BEFORE 14
#define FIELDS_AFTER 12

struct futex {
    const struct target *target;
    uint64_t address, above_sp;
    uint32_t op, value;
    uint32_t shared;                        /* SHARED or 0, by the operation */
    bool is_timed, is_realtime, is_aligned; /* the last: to 64 bits */
    const uint32_t *word;                   /* amid a copy of its neighbours */
};

static const struct lock_wait unknown = {WAIT_NONE};

static bool peek(const struct target *target, void *to, uint64_t address, size_t bytes)
{
    return target_may_peek(target) && proc_peek(target_reader(target), to, address, bytes) == bytes;
}

static uint64_t wide(const uint32_t *field)
{
    return field[0] | (uint64_t)field[1] << 32;
}

static bool counts_threads(uint64_t count)
{
    return count && count <= MOST_THREADS;
}

static bool are_zero(const uint32_t *fields, size_t count)
{
    while (count && !fields[count - 1])
        count--;
    return !count;
}

/* An id in a shared lock may be of another pid namespace, and equal to one of ours by chance. */
static uint32_t private_owner(const struct futex *futex, uint32_t owner)
{
    return futex->shared ? 0 : owner;
}

/* But some mutexes are on a list of their owner's, which only its own process can follow. */
static uint32_t listed_owner(const struct futex *futex, int previous, int next)
{
    uint64_t link;
    return peek(futex->target, &link, wide(futex->word + previous) & ~UINT64_C(1), sizeof link) &&
                   (link & ~UINT64_C(1)) == futex->address + (uint64_t)next * sizeof *futex->word
               ? *futex->word & TID_MASK
               : 0;
}

/* *lock, count, owner, users, kind, spins, previous, next */
static struct lock_wait glibc_mutex(const struct futex *futex)
{
    const uint32_t *mutex = futex->word, count = mutex[1], users = mutex[3], kind = mutex[4];
    if (!futex->is_aligned || !counts_threads(users) || (kind & SHARED) != futex->shared ||
        (futex->op == OP_WAIT_BITSET && !futex->is_timed))
        return unknown;
    if (futex->value & HAS_WAITERS && (kind & ~MUTEX_TYPES) == (GLIBC_ROBUST | SHARED))
        return (struct lock_wait){WAIT_MUTEX, listed_owner(futex, 6, 8)};
    if (futex->value != CONTENDED || kind & ~(MUTEX_TYPES | SHARED | GLIBC_ELISION) ||
        (count && (kind & MUTEX_TYPES) != MUTEX_RECURSIVE) || !are_zero(mutex + 6, 4))
        return unknown;
    return (struct lock_wait){WAIT_MUTEX, mutex[0] ? private_owner(futex, mutex[2]) : 0};
}

/* From 2.25: *readers, writers, *phase, *writers' futex, two unused, writer, shared. Readers are
 * not known by name. */
static struct lock_wait glibc_rwlock(const struct futex *futex)
{
    const uint32_t *lock = futex->word - (futex->is_aligned ? 2 : 3);
    if ((futex->value | 1) != 3)
        lock = futex->is_aligned && futex->value & RWLOCK_READERS_WAIT ? futex->word : NULL;
    if (futex->op != OP_WAIT_BITSET || !lock || !(lock[0] & RWLOCK_WRITE_LOCKED) || lock[2] > 3 ||
        (lock[3] | CONTENDED) != 3 || !are_zero(lock + 4, 2) || !lock[7] != !futex->shared)
        return unknown;
    uint32_t writer = lock[0] & RWLOCK_WRITE_PHASE ? lock[6] : 0;
    return writer || lock[0] >= RWLOCK_READER
               ? (struct lock_wait){WAIT_RWLOCK, private_owner(futex, writer)}
               : unknown;
}

/* Before 2.25, only waits with a time limit have a bitset. */
static bool may_be_old_glibc(const struct futex *futex)
{
    return (futex->op == OP_WAIT_BITSET) == futex->is_timed &&
           futex->is_realtime == futex->is_timed;
}

/* Before 2.25: lock, readers, *wakes of readers, *of writers, queued readers, queued writers,
 * writer, shared, [unused], [unused] */
static struct lock_wait old_glibc_rwlock(const struct futex *futex)
{
    const uint32_t *lock = futex->word - (futex->is_aligned ? 2 : 3), writer = lock[6];
    bool fits = may_be_old_glibc(futex) && lock[0] <= CONTENDED && !writer != !lock[1] &&
                counts_threads(writer | lock[1]) && counts_threads(futex->word[2]) &&
                (writer || counts_threads(lock[5])) && !lock[7] == !futex->shared &&
                are_zero(lock + 8, 4);
    return fits ? (struct lock_wait){WAIT_RWLOCK, private_owner(futex, writer)} : unknown;
}

/* It is no lock, but would pass for one in some rounds. From 2.23: arrivals, *round, count,
 * shared. Before: *round, lock, missing, count, private. */
static struct lock_wait glibc_barrier(const struct futex *futex)
{
    const uint32_t *word = futex->word, arrivals = word[-1] - futex->value;
    bool fits = futex->is_aligned ? !word[1] && counts_threads(word[2]) && word[2] < word[3] &&
                                        word[4] == (futex->shared ^ SHARED)
                                  : counts_threads(arrivals) && arrivals < word[1] &&
                                        futex->value % word[1] == 0 && word[2] == futex->shared;
    return futex->op == OP_WAIT && fits ? (struct lock_wait){WAIT_OTHER} : unknown;
}

/* Before 2.25: lock, *futex, [waits], [wakes], [woken], mutex, twice the waiters */
static struct lock_wait old_glibc_condition(const struct futex *futex)
{
    const uint32_t *word = futex->word;
    uint64_t waits = wide(word + 1), wakes = wide(word + 3), woken = wide(word + 5);
    bool fits = !futex->is_aligned && wakes <= waits && woken <= wakes &&
                counts_threads(waits - woken) && *word == (uint32_t)(waits + wakes) &&
                wide(word + 7) && counts_threads(word[9] / 2);
    return fits ? (struct lock_wait){WAIT_CONDITION} : unknown;
}

/* From 2.25: [twice the waits], [start of a group], five fields or from 2.41 three, eight times the
 * waiters, *signals of either group. Only newer ones wait for other values than 0, with a bitset.
 */
static struct lock_wait glibc_condition(const struct futex *futex)
{
    const uint32_t *signals = futex->word - !futex->is_aligned, waiters = signals[-1] / 8;
    if (!counts_threads(waiters) || !(signals[-1] & 1) != !futex->shared ||
        (futex->op == OP_WAIT && futex->value))
        return unknown;
    for (const uint32_t *start = signals - 10; start <= signals - 8; start += 2) {
        if (wide(start) / 2 >= waiters && wide(start) > wide(start + 2) && start[1] <= UINT8_MAX)
            return (struct lock_wait){WAIT_CONDITION};
    }
    return unknown;
}

/* *value, waiters, and then in glibc shared, but in musl private */
static struct lock_wait semaphore(const struct futex *futex)
{
    const uint32_t *word = futex->word;
    bool is_musl = futex->op == OP_WAIT && word[2] == (futex->shared ^ SHARED) &&
                   (futex->value == UINT32_MAX || futex->value == HAS_WAITERS);
    bool is_glibc = !futex->value && futex->is_aligned && word[2] == futex->shared;
    return counts_threads(word[1]) && (is_musl || is_glibc) ? (struct lock_wait){WAIT_CONDITION}
                                                            : unknown;
}

/* *id, unused, two pointers, [where a robust mutex has its lock, from its link] */
static struct lock_wait glibc_join(const struct futex *futex)
{
    return futex->shared && counts_threads(futex->value) && (int64_t)wide(futex->word + 6) == -32
               ? (struct lock_wait){WAIT_JOIN, futex->value}
               : unknown;
}

/* A thread begins with its own address, and has five or three more pointers, id, errno, *state. */
static struct lock_wait musl_join(const struct futex *futex)
{
    bool fits = futex->op == OP_WAIT && (wide(futex->word - 14) == futex->address - 56 ||
                                         wide(futex->word - 10) == futex->address - 40);
    return fits && futex->value == CONTENDED && counts_threads(futex->word[-2])
               ? (struct lock_wait){WAIT_JOIN, futex->word[-2]}
               : unknown;
}

/* A mutex: type, *lock, waiters, two unused, count, previous, next. A plain one has EBUSY in place
 * of its owner. A rwlock: *readers, waiters, shared. A condition waits in the waiter's frame. */
static struct lock_wait musl_lock(const struct futex *futex)
{
    const uint32_t *word = futex->word, type = word[-1] ^ futex->shared;
    if (futex->op != OP_WAIT)
        return unknown;
    if (futex->value == CONTENDED && !futex->is_aligned && futex->above_sp < OWN_FRAME_BYTES)
        return (struct lock_wait){WAIT_CONDITION};
    if (futex->value <= HAS_WAITERS || !counts_threads(word[1]))
        return unknown;
    if (futex->is_aligned)
        return word[2] == futex->shared && are_zero(word + 3, 9) ? (struct lock_wait){WAIT_RWLOCK}
                                                                 : unknown;
    if (type > MUSL_HAS_OWNER || (!type && futex->value != (HAS_WAITERS | EBUSY)))
        return unknown;
    return (struct lock_wait){WAIT_MUTEX, type ? listed_owner(futex, 5, 7) : 0};
}

/* The kernel refuses a priority-inheriting mutex that would close a ring. Both libcs then wait for
 * ever for a zero in their own frame. glibc may have the mutex's address in a register only, but
 * musl has saved it just below that zero. */
static struct lock_wait refused_mutex(const struct futex *futex)
{
    struct lock_wait wait = unknown;
    if (futex->value || futex->is_timed || futex->shared || futex->above_sp >= OWN_FRAME_BYTES)
        return unknown;
    if (futex->is_realtime && futex->above_sp < INNERMOST_FRAMES_BYTES)
        return (struct lock_wait){WAIT_MUTEX, .is_refused = true};
    const uint32_t *end = futex->word - !futex->is_aligned;
    for (const uint32_t *saved = end - 12; futex->op == OP_WAIT && saved < end; saved += 2) {
        uint32_t mutex[2];
        if (!peek(futex->target, mutex, wide(saved), sizeof mutex) ||
            (mutex[0] & ~SHARED) != MUSL_INHERITS || !(mutex[1] & HAS_WAITERS))
            continue;
        wait = (struct lock_wait){WAIT_MUTEX, wait.kind ? 0 : mutex[1] & TID_MASK, true};
    }
    return wait;
}

/* Those inside glibc, as of malloc and stdio, have no owner. */
static struct lock_wait inner_mutex(const struct futex *futex)
{
    return futex->op == OP_WAIT && futex->value == CONTENDED && !futex->shared
               ? (struct lock_wait){WAIT_MUTEX}
               : unknown;
}

/* Those that are least likely to fit by chance come first. */
static struct lock_wait (*const recognizers[])(const struct futex *) = {
    glibc_join,       musl_join, glibc_mutex, glibc_rwlock,  old_glibc_condition, glibc_barrier,
    old_glibc_rwlock, semaphore, musl_lock,   refused_mutex, glibc_condition,     inner_mutex};

struct lock_wait lock_wait_of(const struct target *target, const uint64_t arguments[6], uint64_t sp)
{
    uint32_t fields[FIELDS_BEFORE + FIELDS_AFTER] = {0}, *word = fields + FIELDS_BEFORE;
    struct futex futex = {.target = target,
                          .address = arguments[0],
                          .above_sp = arguments[0] - sp,
                          .op = arguments[1] & OP_MASK,
                          .value = (uint32_t)arguments[2],
                          .shared = arguments[1] & OP_PRIVATE ? 0 : SHARED,
                          .is_timed = arguments[3],
                          .is_realtime = arguments[1] & OP_REALTIME,
                          .is_aligned = arguments[0] % sizeof sp == 0,
                          .word = word};
    /* A mapping may begin or end among the fields. What lies outside stays zero. */
    if (!peek(target, fields, futex.address - FIELDS_BEFORE * sizeof *word, sizeof fields)) {
        uint64_t before = min_u64(futex.address % (4 * KIB) / sizeof *word, FIELDS_BEFORE);
        peek(target, word - before, futex.address - before * sizeof *word,
             (before + FIELDS_AFTER) * sizeof *word);
    }
    if (futex.op == OP_LOCK_PI || futex.op == OP_LOCK_PI2)
        return (struct lock_wait){WAIT_MUTEX, *word & TID_MASK};
    /* Rust waits with a bitset and no clock, which neither libc does. */
    bool may_be_libc = futex.op == OP_WAIT ||
                       (futex.op == OP_WAIT_BITSET && (futex.is_timed || futex.is_realtime));
    for (size_t i = 0; may_be_libc && i < COUNT_OF(recognizers); i++) {
        struct lock_wait wait = recognizers[i](&futex);
        if (wait.kind)
            return wait;
    }
    return (struct lock_wait){WAIT_OTHER};
}
