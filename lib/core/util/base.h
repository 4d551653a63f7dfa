/* Common parts of libc, units, branch hints, and atomics that name their order. Callers: every
 * file. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KIB UINT32_C(1024)
#define MIB (KIB * KIB)
#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define PATH_BYTES 4096

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define HOT_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

#define load_relaxed(at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define load_acquire(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define load_seq_cst(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
#define store_relaxed(at, value) __atomic_store_n(at, value, __ATOMIC_RELAXED)
#define store_release(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define store_seq_cst(at, value) __atomic_store_n(at, value, __ATOMIC_SEQ_CST)
#define add_relaxed(at, value) __atomic_add_fetch(at, value, __ATOMIC_RELAXED)
#define add_seq_cst(at, value) __atomic_add_fetch(at, value, __ATOMIC_SEQ_CST)
#define sub_seq_cst(at, value) __atomic_sub_fetch(at, value, __ATOMIC_SEQ_CST)
#define exchange_seq_cst(at, value) __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST)
#define swap_if_relaxed(at, expected, value) \
    __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)
#define swap_if_acq_rel(at, expected, value) \
    __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

/* For a counter with one writer and any readers. */
#define bump_owned(at) store_relaxed(at, load_relaxed(at) + 1)

/* Keeps stores in program order. That is all that a reader needs once this thread has been stopped
 * or killed, and all that its own signal handlers need. */
#define program_order() __asm__ __volatile__("" ::: "memory")

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline double min_double(double a, double b)
{
    return a < b ? a : b;
}

static inline double max_double(double a, double b)
{
    return a > b ? a : b;
}

/* a - b, or 0 if b is the larger. */
static inline uint64_t excess_u64(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* The nearest whole number from 0 to INT64_MAX. */
static inline uint64_t round_u64(double value)
{
    return value >= 0x1p63 ? INT64_MAX : value > 0 ? (uint64_t)(value + 0.5) : 0;
}

/* `value` plus `by`, but not below 0. */
static inline uint64_t shift_u64(uint64_t value, double by)
{
    return by < 0 ? excess_u64(value, round_u64(-by)) : value + round_u64(by);
}

/* Copies bytes that other threads may read or write meanwhile. */
static inline void copy_shared(char *to, const char *from, size_t length)
{
    for (size_t i = 0; i < length; i++)
        store_relaxed(&to[i], load_relaxed(&from[i]));
}
