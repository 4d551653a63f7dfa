/* Reads clocks, and converts counter ticks to CLOCK_MONOTONIC. Callers: any thread. */
#pragma once

#include "core/util/base.h"

#include <time.h>

/* Ticks with this bit are nanoseconds already, so the clock can change between two records. */
#define CLOCK_TICKS_ARE_NS (UINT64_C(1) << 63)
/* Rates are nanoseconds a tick, times 2^32. */
#define CLOCK_RATE_ONE (UINT64_C(1) << 32)

/* One moment on both clocks. */
struct clock_pair {
    uint64_t ticks;
    uint64_t ns;
};

/* The hardware counter's rate over as long a stretch as it has run evenly. */
struct clock_rate {
    struct clock_pair origin;
    uint64_t rate;
    uint64_t doubted; /* the last stretch did not fit the rate */
};

/* Converts records made between two moments by interpolating between them, so that errors never
 * add up and the result follows the system clock however the counter drifts. */
struct clock_window {
    struct clock_pair from, to;
    uint64_t rate;
    uint64_t quick_ticks; /* this far past `from`, 64-bit arithmetic is enough */
    bool even;            /* the counter did not step inside the window */
};

uint64_t clock_ns(clockid_t clock);

/* A number below `bound`, as good as random for breaking step with a host. */
static inline uint64_t clock_lot(uint32_t bound)
{
    return (clock_ns(CLOCK_MONOTONIC) * UINT64_C(0x9e3779b97f4a7c15) >> 32) * bound >> 32;
}

/* The wall clock less the monotonic one. It changes only when the wall clock is set. */
uint64_t clock_unix_offset_ns(void);

/* Whether two such offsets that differ by this much are more than two readings of the same. */
static inline bool clock_is_step(uint64_t difference_ns)
{
    return difference_ns + 100 * NS_PER_MS >= 200 * NS_PER_MS;
}

HOT_INLINE uint64_t clock_hardware_ticks(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lfence" ::: "memory");
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ __volatile__("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return 0;
#endif
}

/* The kernel's encoding of the CPU clock of one of our own threads. */
static inline clockid_t clock_of_thread(uint32_t tid)
{
    return (clockid_t)(~tid << 3 | 6);
}

struct clock_pair clock_pair_now(bool hardware);

void clock_rate_update(struct clock_rate *rate, struct clock_pair now);
uint64_t clock_scale(uint64_t ticks, uint64_t rate);

struct clock_window clock_window_between(struct clock_pair from, struct clock_pair to,
                                         uint64_t known_rate);

/* The result lies inside the window, whatever `ticks` is. */
uint64_t clock_window_ns(const struct clock_window *window, uint64_t ticks);
