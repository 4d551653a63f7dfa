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
#define RINGPROF_NARROW_(value) static_cast<int32_t>(value)
#else
#define RINGPROF_NARROW_(value) ((int32_t)(value))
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

#define RINGPROF_NAME_SHIFT_ 22

/* A gate is a name's switch. It holds the name with the kind of an enter while that is timed, and
 * with SHED while it is mostly only counted. It is OFF while the name is, and has no kind while
 * the library must decide. */
#define RINGPROF_GATE_SHED_ (UINT64_C(8) << 18)
#define RINGPROF_GATE_OFF_ UINT64_C(2)

#define RINGPROF_UNTIMED_DEPTH_ 64
#define RINGPROF_PAGE_TALLIES_ 512

#define RINGPROF_SITE_IDLE_ 1
#define RINGPROF_SITE_SIGNATURE_ 2
#define RINGPROF_SITE_SPAN_ 4

struct ringprof_record_ {
    uint64_t ticks;
    uint64_t word;
};

/* One thread's untimed calls of one name. */
struct ringprof_tally_ {
    uint64_t calls;
    uint32_t next_turn; /* when the low half of `calls` gets here, the library takes over */
    uint32_t reserved;
};

struct ringprof_untimed_ {
    uint64_t count; /* of the untimed calls that are open */
    uint64_t words[RINGPROF_UNTIMED_DEPTH_];
    /* A shed name's tally is this far from the struct, plus its gate from the kind up; 0 for none.
     */
    int32_t tally_pages[64];
};

struct ringprof_writer_ {
    uint64_t state;  /* the depth; during a probe its word, whose kind guards against re-entry */
    uint64_t cursor; /* address of the next record */
    uint64_t limit;  /* at or past this the library takes over */
    uint64_t *head;  /* where the collector reads the cursor */
    struct ringprof_untimed_ *untimed; /* NULL if the thread has no ring */
    uint64_t reserved[3];
};

/* Only probes write to a site, so the code that holds it can be unloaded at any time. */
struct ringprof_site_ {
    const uint64_t *gate;
    const char *name;
    uint64_t flags;
    uint64_t reserved;
};

/* An open call. `word` is that of its enter if it is timed; its place among the untimed calls plus
 * one if it is not; and 0 if there is nothing to end. */
struct ringprof_scope_ {
    uint64_t word;
    uint64_t state;
};

extern __attribute__((visibility("default"))) RINGPROF_TLS_ struct ringprof_writer_ *ringprof_self_;
extern __attribute__((visibility("default"))) const uint64_t ringprof_unbound_;

RINGPROF_API_ struct ringprof_scope_ ringprof_enter_slow_(struct ringprof_site_ *site,
                                                          uint64_t place);
RINGPROF_API_ struct ringprof_scope_ ringprof_enter_named_(const char *text, size_t length,
                                                           uint64_t place);
RINGPROF_API_ void ringprof_exit_slow_(uint64_t word, uint64_t state);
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
#else
#define RINGPROF_READ_(field) (field)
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

/* One instruction, so that a signal handler's count cannot be lost. No other thread writes here. */
RINGPROF_INLINE_ void ringprof_count_(struct ringprof_tally_ *tally)
{
#if defined(__x86_64__) && defined(__clang__)
    __asm__ __volatile__("{addq $1, %0|add qword ptr %0, 1}" : "+m"(tally->calls) : : "cc");
#elif defined(__x86_64__)
    __asm__ __volatile__("{addq $1, %0|add %0, 1}" : "+m"(tally->calls) : : "cc");
#else
    __atomic_fetch_add(&tally->calls, 1, __ATOMIC_RELAXED);
#endif
}

/* There is no guard. The word goes in twice, since until the count has moved a signal handler may
 * use the same place, and from then on it may read it. */
RINGPROF_INLINE_ void ringprof_push_(struct ringprof_writer_ *writer,
                                     struct ringprof_untimed_ *untimed, uint64_t at, uint64_t word)
{
    __atomic_store_n(&untimed->words[at], word, __ATOMIC_RELAXED);
    /* order(untimed): release, or a reader could take an old word, or miss the call's count. */
    __atomic_store_n(&untimed->count, at + 1, __ATOMIC_RELEASE);
    __asm__ __volatile__("" ::: "memory");
    __atomic_store_n(&untimed->words[at], word, __ATOMIC_RELAXED);
    __atomic_store_n(&writer->limit, 0, __ATOMIC_RELAXED);
    __asm__ __volatile__("" ::: "memory");
}

/* Counts a call of a shed name and gives its scope's word; or 0 if the library must do it. */
RINGPROF_INLINE_ uint64_t ringprof_shed_(struct ringprof_writer_ *writer, uint64_t gate,
                                         uint64_t place)
{
    struct ringprof_untimed_ *untimed = __atomic_load_n(&writer->untimed, __ATOMIC_RELAXED);
    struct ringprof_tally_ *tally;
    uint64_t at;
    ptrdiff_t page;
    if (!RINGPROF_LIKELY_(untimed))
        return 0;
    page = RINGPROF_READ_(
        untimed->tally_pages[(gate >> RINGPROF_NAME_SHIFT_) / RINGPROF_PAGE_TALLIES_]);
    at = __atomic_load_n(&untimed->count, __ATOMIC_RELAXED);
    if (!RINGPROF_LIKELY_(page) || !RINGPROF_LIKELY_(at < RINGPROF_UNTIMED_DEPTH_))
        return 0;
    tally =
        RINGPROF_CAST_(struct ringprof_tally_ *,
                       __builtin_assume_aligned(
                           RINGPROF_CAST_(char *, untimed) + page + gate / RINGPROF_KIND_STEP_, 8));
    if (!RINGPROF_LIKELY_(
            RINGPROF_NARROW_(RINGPROF_READ_(tally->calls) - RINGPROF_READ_(tally->next_turn)) < 0))
        return 0;
    ringprof_count_(tally);
    ringprof_push_(writer, untimed, at, gate - RINGPROF_GATE_SHED_ + RINGPROF_KIND_STEP_ + place);
    return at + 1;
}

/* Opens the scope, or returns 0 if the library must. */
RINGPROF_INLINE_ int ringprof_open_(struct ringprof_scope_ *scope, uint64_t gate, uint64_t place)
{
    struct ringprof_writer_ *writer = ringprof_own_writer_();
    scope->state = __atomic_load_n(&writer->state, __ATOMIC_RELAXED);
    if (gate & RINGPROF_GATE_SHED_) {
        scope->word = ringprof_shed_(writer, gate, place);
        return scope->word != 0;
    }
    if (!RINGPROF_LIKELY_(gate & RINGPROF_KIND_STEP_ && !(scope->state & RINGPROF_KIND_)))
        return 0;
    scope->word = gate | place;
    if (ringprof_put_(writer, scope->word, scope->state + RINGPROF_DEPTH_STEP_))
        return 1;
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
    return ringprof_enter_slow_(site, place);
}

RINGPROF_INLINE_ void ringprof_exit_(const struct ringprof_scope_ *scope)
{
    if (scope->word > RINGPROF_UNTIMED_DEPTH_) {
        if (!ringprof_put_(ringprof_own_writer_(), scope->word + RINGPROF_KIND_STEP_, scope->state))
            ringprof_exit_slow_(scope->word, scope->state);
    } else if (scope->word) {
        struct ringprof_writer_ *writer = ringprof_own_writer_();
        struct ringprof_untimed_ *untimed = __atomic_load_n(&writer->untimed, __ATOMIC_RELAXED);
        if (!RINGPROF_LIKELY_(untimed))
            return;
        __atomic_store_n(&untimed->count, scope->word - 1, __ATOMIC_RELAXED);
        /* This ends the BEGINs that were left open inside. */
        ringprof_state_(writer, scope->state);
        __atomic_store_n(&writer->limit, 0, __ATOMIC_RELAXED);
    }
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

#define RINGPROF_HOLD_AS_(n)                         \
    const struct ringprof_scope_ ringprof_call##n##_ \
        __attribute__((cleanup(ringprof_exit_), unused))
#define RINGPROF_HOLD_(n) RINGPROF_HOLD_AS_(n)
#define RINGPROF_SITE_SCOPE_AS_(name, flags, n)     \
    RINGPROF_SITE_(ringprof_at##n##_, name, flags); \
    RINGPROF_HOLD_AS_(n) = ringprof_enter_(&ringprof_at##n##_)
#define RINGPROF_SITE_SCOPE_(name, flags, n) RINGPROF_SITE_SCOPE_AS_(name, flags, n)

#endif
