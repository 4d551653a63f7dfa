/* One thread's buffer of samples: that of a perf event (sample_buffer.c), or one that a CPU
 * timer's signal handler fills alike (cpu_timer.c). Callers: the collector. */
#pragma once

#include "core/util/base.h"

#define MAX_STACK_FRAMES 127

/* The kernel's layout, as far as we use it. The data starts on the next page. */
struct perf_page {
    unsigned char unused[1024];
    uint64_t head, tail;
};

struct sample_buffer {
    struct perf_page *page;
    uint32_t data_bytes;
    int timer;
    uint64_t period_ns, due_ns; /* of the timer, on the thread's CPU clock */
    bool has_timer, is_perf;
};

/* All but the last are the kernel's numbers. */
enum perf_type {
    PERF_MAPPING = 1,
    PERF_LOST = 2,
    PERF_RENAME = 3,
    PERF_EXIT = 4,
    PERF_FORK = 7,
    PERF_SAMPLE = 9,
    PERF_SWITCH = 14,
    PERF_TIMER_SAMPLE = 4096, /* `misc` is how many periods it stands for */
};

#define PERF_MISC_IN_KERNEL(misc) (((misc)&7) == 1)
#define PERF_MISC_OUT (1U << 13)
#define PERF_MISC_PREEMPTED (1U << 14)

/* A sample's words are its time, how many addresses follow, and those, innermost first. Every
 * other record ends with its time. */
struct perf_record {
    uint32_t type;
    uint16_t misc, bytes;
    uint64_t words[MAX_STACK_FRAMES + 5];
};

size_t sample_buffer_bytes(uint32_t data_bytes);

/* These give 0 or a negative errno. */
int sample_buffer_open_perf(struct sample_buffer *buffer, uint32_t tid, uint32_t hz,
                            bool with_kernel);
int cpu_timer_open(struct sample_buffer *buffer, uint32_t tid, uint32_t hz);

/* If the head of the buffer may still be read, a page stays in its place for good. */
void sample_buffer_close(struct sample_buffer *buffer, bool may_be_read);

/* Takes the next record, if it is no later than `until_ns`, and gives its time; or else 0. */
uint64_t sample_buffer_next(struct sample_buffer *buffer, uint64_t until_ns,
                            struct perf_record *record);

/* Catches the timers' signal. False if the host has taken it. */
bool cpu_timer_hold_signal(void);
void cpu_timer_release_signal(void);
bool cpu_timer_signal_is_blocked(uint32_t tid);
