/* The bits of a record in a ring, which <ringprof/probe.h> draws; and the rule for which calls a
 * longjmp has left. Callers: probes and the drain. */
#pragma once

#include "core/format/limits.h"
#include "core/shm/tag_size.h"
#include "core/util/base.h"

struct record {
    uint64_t ticks;
    uint64_t word;
};
_Static_assert(sizeof(struct record) == 16, "the record is ABI");

#define WORD_KIND(kind) ((uint64_t)(kind) << 18)
#define WORD_KIND_MASK WORD_KIND(15)
#define WORD_NAME_SHIFT 22
#define WORD_STACK_SHIFT 42
#define WORD_STACK_MASK (~UINT64_C(0) << WORD_STACK_SHIFT)
#define WORD_RETURN_MASK UINT64_C(255)

#define WORD_ENTER WORD_KIND(1)
#define WORD_EXIT WORD_KIND(2)
/* With an enter or exit: made by BEGIN or END, so not tied to a frame of the thread's stack. */
#define WORD_MANUAL WORD_KIND(4)
/* Of an untimed call, which the writer counted when it began. Its enter is recorded late, if at
 * all, and has no time: the call began within a kernel tick of the record before.
 *
 * An exit that differs from its enter in this bit found no room in the ring. It has no time either,
 * and the writer has counted the call. */
#define WORD_LATE WORD_KIND(8)
/* The time from a pause to the next resume is the profiler's own. A resume may also carry what the
 * probes cost now. A pause alone only tells the time, and in its upper half it may have that of the
 * kernel's last tick, in microseconds. */
#define WORD_PAUSE WORD_KIND(3)
/* Of a pause that had no room when the clock was read, so that it may be older than the last drain.
 */
#define PAUSE_IS_BELATED UINT64_C(1)
#define WORD_RESUME WORD_KIND(7)
#define RESUME_COST_IS_NS UINT64_C(1)
/* A mark's type is in its low byte. The records that belong to it have the same ticks. */
#define WORD_MARK WORD_KIND(15)
enum mark {
    MARK_TAG, /* the next byte is the tag's size, and the next records' words are its text */
    MARK_CURRENT_SPAN, /* the name's and stack's bits hold the span that the thread works for */
    MARK_LATE_CURRENT_SPAN, /* the same without a time */
    MARK_WEIGHT,            /* the upper half is how many calls the enter after it stands for */
    MARK_NOTHING,
    MARK_ALLOCATION, /* the upper half names a sample of the heap that was taken here */
};

static inline uint32_t tag_records(uint8_t size)
{
    return 1 + (tag_kept_bytes(size) + 7) / 8;
}

static inline uint32_t word_name(uint64_t word)
{
    return (uint32_t)(word >> WORD_NAME_SHIFT) & (WORD_NAME_LIMIT - 1);
}

static inline uint64_t word_of_name(uint32_t name)
{
    return (uint64_t)name << WORD_NAME_SHIFT;
}

static inline uint64_t word_of_stack(uintptr_t address)
{
    return (uint64_t)address >> 4 << WORD_STACK_SHIFT;
}

static inline uint64_t word_exit(uint64_t enter)
{
    return enter - WORD_ENTER + WORD_EXIT;
}

/* The probes' share of the gap that ends at an enter, and of one that ends at an exit. */
struct probe_cost {
    uint32_t enter;
    uint32_t exit;
};

static inline uint64_t word_of_resume(struct probe_cost ticks)
{
    return min_u64(ticks.enter, UINT16_MAX) << 48 | min_u64(ticks.exit, UINT16_MAX) << 32 |
           WORD_RESUME;
}

static inline struct probe_cost word_cost(uint64_t resume)
{
    return (struct probe_cost){(uint32_t)(resume >> 48), (uint32_t)(resume >> 32) & UINT16_MAX};
}

/* How far up the stack `word` lies from `open`, modulo the 64 MiB that a word can tell apart. */
static inline uint64_t word_rise(uint64_t open, uint64_t word)
{
    return (word & WORD_STACK_MASK) - (open & WORD_STACK_MASK);
}

static inline bool word_is_deeper(uint64_t open, uint64_t word)
{
    return (int64_t)word_rise(open, word) < 0;
}

/* A fiber's stack may lie anywhere. */
#define STACK_TOP_UNKNOWN UINT64_C(1)

/* How far below its top a thread's stack is taken to reach. */
#define STACK_REACH_BYTES (16 * (uintptr_t)MIB)
#define STACK_REACH word_of_stack(STACK_REACH_BYTES)

/* For a word that was made on another stack: moves it away if it seems to lie on the thread's. */
static inline uint64_t word_off_stack(uint64_t word, uint64_t stack_top)
{
    return word_rise(word, stack_top) <= STACK_REACH ? word + 2 * STACK_REACH : word;
}

/* Whether entering `word` proves that the block scope `open` was left without its exit. Only an
 * address between `open` and the top of the thread's own stack proves it: a signal stack or a
 * coroutine's may lie anywhere. */
static inline bool word_proves_left(uint64_t open, uint64_t word, uint64_t stack_top)
{
    uint64_t rise = word_rise(open, word);
    uint64_t room = word_rise(open, stack_top);
    if (rise == 0)
        return !(word & WORD_MANUAL) && (word == open || ((word ^ open) & WORD_RETURN_MASK));
    return rise <= room && room <= STACK_REACH && stack_top != STACK_TOP_UNKNOWN;
}

/* Of `count` open calls, gives how many are left once `word` has been entered: a longjmp may have
 * left the inner ones. Their enters lie `stride` bytes apart, outermost first. */
HOT_INLINE uint32_t words_surviving(const uint64_t *enters, size_t stride, uint32_t count,
                                    uint64_t word, uint64_t stack_top)
{
    const uint64_t marks = WORD_LATE | WORD_EXIT;
    for (uint32_t at = count; at-- > 0;) {
        uint64_t open = load_relaxed(&enters[at * (stride / sizeof *enters)]) & ~marks;
        if (open & WORD_MANUAL)
            continue;
        if (word_proves_left(open, word & ~marks, stack_top))
            count = at;
        else if (word_rise(open, word))
            break;
    }
    return count;
}
