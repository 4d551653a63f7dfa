/* The inline half of the record path. Include <ringprof/ringprof.h>, not this file.
 *
 * Names that end in `_` are not for programs to use, but they are compiled into programs: every
 * layout and constant here is ABI. */
#ifndef RINGPROF_PROBE_H
#define RINGPROF_PROBE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define RINGPROF_CAST_(type, value) reinterpret_cast<type>(value)
#else
#define RINGPROF_CAST_(type, value) ((type)(value))
#endif

#if defined(__x86_64__) && !defined(__clang__)
#define RINGPROF_API_ __attribute__((visibility("default"), nothrow, noplt))
#else
#define RINGPROF_API_ __attribute__((visibility("default"), nothrow))
#endif
#define RINGPROF_INLINE_ \
    static inline __attribute__((always_inline, unused, no_instrument_function))
#define RINGPROF_LIKELY_(condition) __builtin_expect(!!(condition), 1)
/* Both ways are hot; but on a busy server, which counts more than it times, jumps cost the most. */
#if __GNUC__ >= 9 || (defined(__clang__) && __clang_major__ >= 11)
#define RINGPROF_OFTEN_(condition) __builtin_expect_with_probability(!!(condition), 1, 0.7)
#else
#define RINGPROF_OFTEN_(condition) (condition)
#endif

/* glibc's other TLS models may call malloc. musl's never do, and it refuses this one in dlopen. */
#ifdef __GLIBC__
#define RINGPROF_TLS_ __attribute__((tls_model("initial-exec"))) __thread
#else
#define RINGPROF_TLS_ __thread
#endif

/* A record's word, from the top bit down:
 *
 *   | stack address: 22 | name: 20 | kind: 4 | copy: 10 | return address: 8 |
 *
 * The stack address, return address and copy are the probe's place. From them the collector tells
 * a nested call from one that follows a longjmp. */
#define RINGPROF_KIND_ (UINT64_C(15) << 18)
#define RINGPROF_KIND_STEP_ (UINT64_C(1) << 18) /* an enter's kind; one more makes its exit */
#define RINGPROF_DEPTH_STEP_ (UINT64_C(1) << 22)

/* A gate is a name's switch. It holds the name with the kind of an enter while that is timed. While
 * it is mostly only counted, the top bits are the chance that a call is timed, and if inline code
 * may count it, the low half is the name with the kind of an enter and SHED. It is OFF while the
 * name is, and otherwise has no kind. The word of a call that is not timed has SHED too. */
#define RINGPROF_GATE_SHED_ (UINT64_C(8) << 18)
#define RINGPROF_GATE_OFF_ UINT64_C(2)

#define RINGPROF_UNTIMED_DEPTH_ 64
#define RINGPROF_RANDOM_STEP_ 0x5851f42d

#define RINGPROF_SITE_IDLE_ 1
#define RINGPROF_SITE_SIGNATURE_ 2
#define RINGPROF_SITE_SPAN_ 4

struct ringprof_record_ {
    uint64_t ticks;
    uint64_t word;
};

struct ringprof_writer_ {
    uint64_t state;    /* the depth; during a probe its word, whose kind guards against re-entry */
    uint64_t cursor;   /* address of the next record */
    uint64_t limit;    /* at or past this the library takes over */
    uint64_t *head;    /* where the collector reads the cursor */
    uint64_t zero;     /* what `sample_head` points to while the thread has no buffer of samples */
    uint64_t *untimed; /* how many untimed calls are open, then their words; NULL without a ring */
    char *tallies;     /* plus a shed gate's low half from the kind up: its count; or NULL */
    uint64_t random;   /* odd */
    uint64_t tick;     /* ringprof_tick_, when the thread last recorded the time for that */
    const uint64_t *coarse_clock, *sample_head;
};

/* Only probes write to a site, so the code that holds it can be unloaded at any time. */
struct ringprof_site_ {
    const uint64_t *gate;
    const char *name;
    uint64_t flags;
    uint64_t reserved;
};

/* An open call. `word` is that of its enter, or 0 if there is nothing to end. */
struct ringprof_scope_ {
    uint64_t word;
    uint64_t state;
};

extern __attribute__((visibility("default"))) RINGPROF_TLS_ struct ringprof_writer_ *ringprof_self_;
extern __attribute__((visibility("default"))) const uint64_t ringprof_unbound_;

RINGPROF_API_ struct ringprof_scope_ ringprof_enter_call_(struct ringprof_site_ *site,
                                                          uint64_t place);
RINGPROF_API_ struct ringprof_scope_ ringprof_enter_named_(const char *text, size_t length,
                                                           uint64_t place);
RINGPROF_API_ void ringprof_exit_call_(uint64_t word, uint64_t state);
RINGPROF_API_ void ringprof_begin_(struct ringprof_site_ *site, uint64_t stack);
RINGPROF_API_ void ringprof_end_(void);

/* A fiber may wake on another thread, so no address of a thread's variable may be kept across a
 * call. Compilers keep none where they can read through a segment register. */
#if defined(__has_feature)
#if __has_feature(thread_sanitizer) || __has_feature(address_sanitizer)
#define RINGPROF_SANITIZED_
#endif
#elif defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
#define RINGPROF_SANITIZED_
#endif

/* gcc folds no atomic load into another instruction. These words are aligned, and each probe has
 * a compiler's fence between its reads and the next one's, so a plain load does as well. */
#ifdef RINGPROF_SANITIZED_
#define RINGPROF_READ_(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define RINGPROF_WRITE_(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#else
#define RINGPROF_READ_(field) (field)
#define RINGPROF_WRITE_(field, value) ((field) = (value))
#endif

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(RINGPROF_SANITIZED_)
RINGPROF_INLINE_ struct ringprof_writer_ *ringprof_own_writer_(void)
{
    return ringprof_self_;
}
#elif defined(__aarch64__) && defined(__GLIBC__)
RINGPROF_INLINE_ struct ringprof_writer_ *ringprof_own_writer_(void)
{
    struct ringprof_writer_ *writer;
    uint64_t offset;
    __asm__ __volatile__("adrp %1, :gottprel:ringprof_self_\n\t"
                         "ldr %1, [%1, #:gottprel_lo12:ringprof_self_]\n\t"
                         "mrs %0, tpidr_el0\n\tldr %0, [%0, %1]"
                         : "=r"(writer), "=r"(offset)
                         :
                         : "memory");
    return writer;
}
#else
static __attribute__((noinline, unused, no_instrument_function)) struct ringprof_writer_ *
ringprof_own_writer_(void)
{
    __asm__ __volatile__("" ::: "memory");
    return ringprof_self_;
}
#endif

/* Elsewhere than on these two the limit stays 0, and the library reads the clock. */
RINGPROF_INLINE_ uint64_t ringprof_ticks_(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ __volatile__("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return 0;
#endif
}

RINGPROF_INLINE_ uint64_t ringprof_stack_(void)
{
#if defined(__x86_64__)
    uint64_t address = RINGPROF_CAST_(uintptr_t, __builtin_dwarf_cfa());
#else
    uint64_t address = RINGPROF_CAST_(uintptr_t, __builtin_frame_address(0));
#endif
    return address >> 4 << 42;
}

/* The assembler numbers each copy of a probe. Without that, a recursion that the compiler has
 * inlined into one frame would look like a scope entered again after a longjmp. */
#define RINGPROF_NEXT_COPY_                                      \
    ".ifndef .Lringprof_copy; .set .Lringprof_copy, 0; .endif; " \
    ".set .Lringprof_copy, (.Lringprof_copy + 1) & 1023; "

RINGPROF_INLINE_ uint64_t ringprof_place_(void)
{
    uint64_t low = RINGPROF_CAST_(uintptr_t, __builtin_return_address(0)) & 255;
#if defined(__x86_64__)
    /* `or $imm32, %eax` as bytes, which reads the same in both assembler dialects. */
    __asm__ __volatile__(RINGPROF_NEXT_COPY_ ".byte 0x0d; .long .Lringprof_copy << 8"
                         : "+a"(low)
                         :
                         : "cc");
#elif defined(__aarch64__)
    uint64_t copy;
    __asm__ __volatile__(RINGPROF_NEXT_COPY_ "movz %0, .Lringprof_copy" : "=r"(copy));
    low |= copy << 8;
#endif
    return ringprof_stack_() | low;
}

/* The fences keep a signal handler from seeing the ring change outside the guard. */
RINGPROF_INLINE_ void ringprof_state_(struct ringprof_writer_ *writer, uint64_t state)
{
    __asm__ __volatile__("" ::: "memory");
    __atomic_store_n(&writer->state, state, __ATOMIC_RELAXED);
    __asm__ __volatile__("" ::: "memory");
}

RINGPROF_INLINE_ void ringprof_append_(struct ringprof_writer_ *writer, uint64_t cursor,
                                       uint64_t ticks, uint64_t word)
{
    struct ringprof_record_ *record = RINGPROF_CAST_(struct ringprof_record_ *, cursor);
    /* Atomic so that a race detector which cannot see inside the library stays quiet. */
    __atomic_store_n(&record->word, word, __ATOMIC_RELAXED);
    __atomic_store_n(&record->ticks, ticks, __ATOMIC_RELAXED);
    cursor += sizeof *record;
    __atomic_store_n(&writer->cursor, cursor, __ATOMIC_RELAXED);
    /* order(head): release, or the collector could read a half-written record. */
    __atomic_store_n(__atomic_load_n(&writer->head, __ATOMIC_RELAXED), cursor, __ATOMIC_RELEASE);
}

/* Records `word` and leaves the writer in `state`; or returns 0 with the guard still set. */
RINGPROF_INLINE_ int ringprof_put_(struct ringprof_writer_ *writer, uint64_t word, uint64_t state)
{
    uint64_t cursor;
    ringprof_state_(writer, word);
    cursor = __atomic_load_n(&writer->cursor, __ATOMIC_RELAXED);
    if (!RINGPROF_LIKELY_(cursor < RINGPROF_READ_(writer->limit)))
        return 0;
    ringprof_append_(writer, cursor, ringprof_ticks_(), word);
    ringprof_state_(writer, state);
    return 1;
}

/* Rises with each tick of the kernel and each sample of the thread. The guard keeps it mapped. */
RINGPROF_INLINE_ uint64_t ringprof_tick_(const struct ringprof_writer_ *writer)
{
    const uint64_t *clock = __atomic_load_n(&writer->coarse_clock, __ATOMIC_RELAXED);
    const uint64_t *head = __atomic_load_n(&writer->sample_head, __ATOMIC_RELAXED);
    return clock[0] * 1000000000 + clock[1] + RINGPROF_READ_(*head);
}

/* Pushes an untimed call, for which there is room. The next timed probe must then ask the library.
 */
RINGPROF_INLINE_ void ringprof_push_(struct ringprof_writer_ *writer, uint64_t *untimed,
                                     uint64_t count, uint64_t word)
{
    __atomic_store_n(&untimed[count + 1], word, __ATOMIC_RELAXED);
    /* order(untimed): release, or a reader could take an old word, or miss the call's count. */
    __atomic_store_n(untimed, count + 1, __ATOMIC_RELEASE);
    __atomic_store_n(&writer->limit, 0, __ATOMIC_RELAXED);
}

/* With the guard set: counts and pushes a call of a shed name, or returns 0 if the library must. */
RINGPROF_INLINE_ int ringprof_count_(struct ringprof_writer_ *writer, uint64_t *tally,
                                     uint64_t gate, uint64_t word)
{
    uint64_t *untimed = RINGPROF_READ_(writer->untimed);
    uint64_t count = __atomic_load_n(untimed, __ATOMIC_RELAXED), random;
    if (!RINGPROF_LIKELY_(ringprof_tick_(writer) == RINGPROF_READ_(writer->tick)) ||
        !RINGPROF_LIKELY_(count < RINGPROF_UNTIMED_DEPTH_))
        return 0;
    random = RINGPROF_READ_(writer->random) * RINGPROF_RANDOM_STEP_;
    if (!RINGPROF_LIKELY_(random >= gate))
        return 0;
    RINGPROF_WRITE_(writer->random, random);
    RINGPROF_WRITE_(*tally, RINGPROF_READ_(*tally) + 1);
    ringprof_push_(writer, untimed, count, word);
    return 1;
}

/* With the guard set: pops the innermost untimed call, or returns 0 if the library must. */
RINGPROF_INLINE_ int ringprof_pop_(struct ringprof_writer_ *writer, uint64_t word)
{
    uint64_t *untimed = RINGPROF_READ_(writer->untimed), count;
    if (!RINGPROF_LIKELY_(untimed))
        return 0;
    count = __atomic_load_n(untimed, __ATOMIC_RELAXED);
    if (!RINGPROF_LIKELY_(RINGPROF_READ_(untimed[count]) == word) ||
        !RINGPROF_LIKELY_(ringprof_tick_(writer) == RINGPROF_READ_(writer->tick)))
        return 0;
    __atomic_store_n(untimed, count - 1, __ATOMIC_RELAXED);
    return 1;
}

/* Opens the scope, or returns 0 if the library must. */
RINGPROF_INLINE_ int ringprof_open_(struct ringprof_scope_ *scope, uint64_t gate, uint64_t place)
{
    struct ringprof_writer_ *writer = ringprof_own_writer_();
    scope->state = __atomic_load_n(&writer->state, __ATOMIC_RELAXED);
    if (!RINGPROF_LIKELY_(!(scope->state & RINGPROF_KIND_)))
        return 0;
    if (RINGPROF_OFTEN_(gate & RINGPROF_GATE_SHED_)) {
        uint64_t name = gate & UINT32_MAX;
        char *tallies;
        scope->word = name | place;
        ringprof_state_(writer, scope->word);
        tallies = RINGPROF_READ_(writer->tallies);
        if (RINGPROF_LIKELY_(tallies) &&
            ringprof_count_(
                writer,
                RINGPROF_CAST_(uint64_t *,
                               __builtin_assume_aligned(tallies + name / RINGPROF_KIND_STEP_, 8)),
                gate, scope->word)) {
            ringprof_state_(writer, scope->state + RINGPROF_DEPTH_STEP_);
            return 1;
        }
    } else if (RINGPROF_LIKELY_(gate & RINGPROF_KIND_STEP_)) {
        scope->word = gate | place;
        if (ringprof_put_(writer, scope->word, scope->state + RINGPROF_DEPTH_STEP_))
            return 1;
    }
    ringprof_state_(writer, scope->state);
    return 0;
}

RINGPROF_INLINE_ struct ringprof_scope_ ringprof_enter_(struct ringprof_site_ *site)
{
    struct ringprof_scope_ scope = {0, 0};
    /* order(site), order(gate): acquire, so the name is in the segment before a record uses it. */
    const uint64_t *bound = __atomic_load_n(&site->gate, __ATOMIC_ACQUIRE);
    uint64_t gate = __atomic_load_n(bound, __ATOMIC_ACQUIRE);
    uint64_t place;
    if (gate == RINGPROF_GATE_OFF_)
        return scope;
    place = ringprof_place_();
    if (RINGPROF_LIKELY_(ringprof_open_(&scope, gate, place)))
        return scope;
    return ringprof_enter_call_(site, place);
}

RINGPROF_INLINE_ void ringprof_exit_(const struct ringprof_scope_ *scope)
{
    /* The timed way comes first even where it is rare, or the wait for its code would be timed. */
    if (!RINGPROF_OFTEN_(!(scope->word & RINGPROF_GATE_SHED_))) {
        struct ringprof_writer_ *writer = ringprof_own_writer_();
        ringprof_state_(writer, scope->word);
        if (RINGPROF_LIKELY_(ringprof_pop_(writer, scope->word))) {
            ringprof_state_(writer, scope->state);
            return;
        }
    } else if (!scope->word || ringprof_put_(ringprof_own_writer_(),
                                             scope->word + RINGPROF_KIND_STEP_, scope->state)) {
        return;
    }
    ringprof_exit_call_(scope->word, scope->state);
}

#ifdef __cplusplus
}
/* C++ would accept any pointer here and keep its first value for ever; constexpr refuses that. */
#define RINGPROF_SITE_(site, name, flags)            \
    static constexpr const char *site##name_ = name; \
    static struct ringprof_site_ site = {&ringprof_unbound_, site##name_, flags, 0}
#else
#define RINGPROF_SITE_(site, name, flags) \
    static struct ringprof_site_ site = {&ringprof_unbound_, __extension__(name), flags, 0}
#endif

/* Under -pedantic, clang warns of __COUNTER__ from version 22 on. */
#if defined(__clang__) && __clang_major__ >= 22
#define RINGPROF_HUSH_ \
    _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc2y-extensions\"")
#define RINGPROF_UNHUSH_ _Pragma("clang diagnostic pop")
#else
#define RINGPROF_HUSH_
#define RINGPROF_UNHUSH_
#endif

#define RINGPROF_HOLD_AS_(n)                         \
    const struct ringprof_scope_ ringprof_call##n##_ \
        __attribute__((cleanup(ringprof_exit_), unused))
#define RINGPROF_HOLD_(n) RINGPROF_HOLD_AS_(n)
#define RINGPROF_SITE_SCOPE_AS_(name, flags, n)     \
    RINGPROF_SITE_(ringprof_at##n##_, name, flags); \
    RINGPROF_HOLD_AS_(n) = ringprof_enter_(&ringprof_at##n##_)
#define RINGPROF_SITE_SCOPE_AT_(name, flags, n) RINGPROF_SITE_SCOPE_AS_(name, flags, n)
#define RINGPROF_SITE_SCOPE_(name, flags) \
    RINGPROF_HUSH_ RINGPROF_SITE_SCOPE_AT_(name, flags, __COUNTER__) RINGPROF_UNHUSH_

#endif
