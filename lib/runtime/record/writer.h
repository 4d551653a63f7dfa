/* Gives a thread its slot, and appends to its ring. It is safe in signal handlers and keeps
 * errno. Callers: probes in the library. */
#pragma once

#include "core/shm/ring.h"
#include "runtime/process/session.h"

#include <ringprof/ringprof.h>

/* Sentinels for threads that have no writer. Their guards are always set, so that the quick
 * paths leave them alone. */
enum { WRITER_UNCLAIMED, WRITER_CLAIMING, WRITER_NEVER, WRITER_SENTINELS };
extern struct writer writer_sentinels[WRITER_SENTINELS];

/* What outlives a writer, or comes before it. glibc has little room of this kind for dlopen. */
extern RINGPROF_TLS_ struct thread_state {
    char label[LABEL_BYTES];
    uint32_t tid, begun_at_fork;
    struct writer *held;
    ringprof_fiber *fiber;       /* the one whose stack the thread is on, or NULL */
    struct writer *stack_writer; /* meanwhile, the writer of the thread's own stack */
    bool forked_in_probe;
    bool is_forked; /* its id is the process's, but its stack may be a thread's */
    bool had_main_stack;
} this_thread;

static inline struct writer *writer_self(void)
{
    return (struct writer *)ringprof_self_;
}

static inline void writer_become(struct writer *writer)
{
    program_order();
    ringprof_self_ = &writer->abi;
    program_order();
}

/* In one step, or a signal handler could take a slot in between and lose it to us. */
static inline struct writer *writer_exchange(struct writer *writer)
{
    program_order();
    writer = (struct writer *)__atomic_exchange_n(&ringprof_self_, &writer->abi, __ATOMIC_RELAXED);
    program_order();
    return writer;
}

/* While the thread's writer is the sentinel for claiming: names the true one that it is at work on,
 * for a fork from a signal handler to keep. */
void writer_hold(struct writer *writer);

/* Ends that time. In the child of such a fork the thread stays unprofiled, and this gives false. */
bool writer_end_claim(struct writer *writer);

static inline bool writer_is_sentinel(const struct writer *writer)
{
    return (uintptr_t)writer - (uintptr_t)writer_sentinels < sizeof writer_sentinels;
}

/* Sets the thread's guard to `word`, taking a slot at its first probe, and gives the state to put
 * back. NULL inside another probe, without a slot, or while profiling is off. */
struct writer *writer_acquire(uint64_t word, uint64_t *state);

/* For a writer whose guard is set already. False while profiling is off. */
bool writer_is_usable(struct writer *writer);

/* Inside a call that is on neither stack nothing is recorded, since its path is not known. */
static inline bool writer_is_too_deep(const struct writer *writer)
{
    return writer->begun_excess || writer->lost_depth;
}

/* The quick path may record only while the collector knows which calls are open. */
static inline bool writer_is_settled(const struct writer *writer)
{
    return !load_relaxed(&writer->slot->untimed.count) &&
           writer->current_span == writer->current_span_told && !writer->thinning &&
           !writer->is_in_stall_chunk && !writer_is_too_deep(writer);
}

/* The two halves of `writer_release`. */
static inline void writer_set_limit(struct writer *writer, uint64_t state)
{
    /* In the child of a raw clone the limit is 0, and there is no slot. */
    uint64_t limit = load_relaxed(&writer->inline_limit);
    if (unlikely(writer->lost_depth > state / RINGPROF_DEPTH_STEP_))
        writer->lost_depth = 0;
    store_relaxed(&writer->abi.limit, limit && writer_is_settled(writer) ? limit : 0);
}

static inline void writer_drop_guard(struct writer *writer, uint64_t state)
{
    /* order(rest): release, or a copy of the segment could miss what this probe wrote to it. */
    store_release(&writer->abi.state, state);
    program_order();
}

static inline void writer_release(struct writer *writer, uint64_t state)
{
    writer_set_limit(writer, state);
    writer_drop_guard(writer, state);
}

/* Whether that many records fit short of the reserve, in a new chunk if need be. The second is for
 * calls that may have stalled, and when the queue is full uses the chunks that are kept for those.
 */
bool writer_make_room(struct writer *writer, uint32_t records);
bool writer_make_stall_room(struct writer *writer, uint32_t records);

static inline bool writer_has_reserve(const struct writer *writer)
{
    return writer->abi.cursor < writer->room_end + CHUNK_RESERVE_BYTES - sizeof(struct record);
}

uint64_t writer_read_clock(const struct writer *writer);

/* The ticks of the last record, for one that has no time of its own. */
static inline uint64_t writer_last_ticks(const struct writer *writer)
{
    return load_relaxed(&((const struct record *)(uintptr_t)writer->abi.cursor)[-1].ticks);
}

/* The two steps of writing several records that the collector sees all at once. */
static inline void writer_fill(struct record *record, uint64_t ticks, uint64_t word)
{
    store_relaxed(&record->word, word);
    store_relaxed(&record->ticks, ticks);
}

static inline void writer_publish(struct writer *writer, const struct record *end)
{
    store_relaxed(&writer->abi.cursor, (uintptr_t)end);
    store_release(&writer->slot->head, (uintptr_t)end); /* order(head) */
}

/* For these there must be room. The collector sees the records of a group all at once. */
void writer_put(struct writer *writer, uint64_t word);
void writer_put_group(struct writer *writer, const uint64_t *words, uint32_t count, uint64_t ticks);

/* NULL if the thread has none yet, or a fork has wiped the writer. Its guard is set. */
HOT_INLINE uint64_t *writer_counter(const struct writer *writer, uint32_t name)
{
    if (unlikely(!writer->abi.tallies))
        return NULL;
    if (likely(name < PAGE_COUNTERS))
        return (uint64_t *)(void *)(writer->abi.tallies +
                                    (word_of_name(name) | WORD_LATE | WORD_ENTER) / WORD_ENTER);
    return (uint64_t *)slot_counter(&session_get()->segment, writer->slot, name);
}

/* Marks the id of a span that is shed. A ring hears of it only along with some other record. */
#define WRITER_SHED_SPAN (UINT64_C(1) << 62)

/* Records which span the thread works for. There must be room for one record. */
void writer_tell_current_span(struct writer *writer, enum mark mark, uint64_t ticks);

/* Counts a call as untimed; the second is for a caller that holds no guard. */
void writer_count(struct writer *writer, uint32_t name);
void writer_count_unguarded(uint32_t name);

/* As writer_count_unguarded, but in the thread's own counter if it can have one. */
void writer_count_anywhere(uint32_t name);

/* Its upper bits are the good ones. */
static inline uint64_t writer_random(struct writer *writer)
{
    return writer->abi.random *= RINGPROF_RANDOM_STEP_;
}

/* True one time in that many. */
bool writer_draws_one_in(struct writer *writer, uint32_t count);

/* Whether an END belongs to a BEGIN from before a fork, in a child that has recorded nothing. */
bool writer_forgives_end(void);

void writer_set_label(const char *label);

/* The top of the calling thread's own stack, once the thread has had a slot. */
uintptr_t writer_stack_top(void);

/* In the few bits of a word, a signal stack may seem to be the thread's own, and a handler to
 * follow a longjmp. The library sees whole addresses, and keeps the words that it makes clear of
 * that. */
HOT_INLINE uint64_t writer_place(uint64_t word)
{
    uintptr_t top = writer_self()->stack_top;
    bool is_own = top - (uintptr_t)__builtin_dwarf_cfa() < 2 * STACK_REACH_BYTES;
    return likely(is_own) || !top ? word : word_off_stack(word, word_of_stack(top));
}

/* The calling thread's id, without a system call after the first time. */
uint32_t writer_tid(void);

/* Around a fork, on the thread that forks. The second gives false if the fork came from a signal
 * handler that had interrupted a probe, and the child must stay unprofiled. */
void writer_before_fork(void);
bool writer_in_child(void);
