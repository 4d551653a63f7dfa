/* One thread's stream of samples: from a perf event, or from a CPU timer whose handler writes the
 * same kind of buffer. Collector only. */
#pragma once

#include "core/util/base.h"

#define TAP_MAX_FRAMES 127

/* The kernel's layout, as far as we use it. The data starts on the next page. */
struct tap_page {
    unsigned char unused[1024];
    uint64_t head, tail;
};

struct tap {
    struct tap_page *page;
    uint32_t data_bytes;
    int timer;
    uint64_t period_ns, due_ns; /* of the timer, on the thread's CPU clock */
    bool has_timer, is_perf;
};

/* All but the last are the kernel's numbers. */
enum tap_type {
    TAP_MAPPING = 1,
    TAP_LOST = 2,
    TAP_RENAME = 3,
    TAP_EXIT = 4,
    TAP_FORK = 7,
    TAP_SAMPLE = 9,
    TAP_SWITCH = 14,
    TAP_TIMER_SAMPLE = 4096, /* `misc` is how many periods it stands for */
};

#define TAP_MISC_IN_KERNEL(misc) (((misc)&7) == 1)
#define TAP_MISC_OUT (1U << 13)
#define TAP_MISC_PREEMPTED (1U << 14)

/* A sample's words are its time, how many addresses follow, and those, innermost first. Every
 * other record ends with its time. */
struct tap_record {
    uint32_t type;
    uint16_t misc, bytes;
    uint64_t words[TAP_MAX_FRAMES + 5];
};

size_t tap_mapped_bytes(uint32_t data_bytes);

/* These give 0 or a negative errno. */
int tap_open_perf(struct tap *tap, uint32_t tid, uint32_t hz, bool with_kernel);
int tap_open_timer(struct tap *tap, uint32_t tid, uint32_t hz);

/* If the head of the buffer may still be read, a page stays in its place for good. */
void tap_close(struct tap *tap, bool may_be_read);

/* Takes the next record, if it is no later than `until_ns`, and gives its time; or else 0. */
uint64_t tap_next(struct tap *tap, uint64_t until_ns, struct tap_record *record);

/* Catches the timers' signal. False if the host has taken it. */
bool tap_hold_signal(void);
void tap_release_signal(void);
bool tap_signal_is_blocked(uint32_t tid);
