/* One thread's buffer of samples: that of a perf event, or one that a CPU timer's signal handler
 * fills alike. Callers: the sampler, and that handler. */
#pragma once

#include "core/unwind/registers.h"
#include "core/util/proc.h"

#define MAX_CHAIN_FRAMES 127
#define MAX_STACK_COPY_BYTES (32 * KIB)

/* The kernel's layout, as far as we use it. The data starts on the next page. */
struct perf_page {
    uint32_t versions[2];
    uint32_t updates; /* changes each time that the thread gets a processor */
    unsigned char unused[1012];
    uint64_t head, tail;
};

struct sample_buffer {
    struct perf_page *page;
    uint32_t data_bytes;
    uint32_t stack_bytes;   /* that a perf event copies; 0 if it only follows frame pointers */
    uint64_t read, scanned; /* how far samples and mappings have been taken */
    int timer;
    uint64_t period_ns;
    uint64_t due_ns; /* of the timer, on the thread's CPU clock */
    uint64_t lost;   /* by the timer */
    bool has_timer, is_perf;
};

/* All but the last are the kernel's numbers. */
enum perf_type {
    PERF_MAPPING = 1,
    PERF_LOST = 2,
    PERF_RENAME = 3,
    PERF_EXIT = 4,
    PERF_THROTTLE = 5,
    PERF_FORK = 7,
    PERF_SAMPLE = 9,
    PERF_SWITCH = 14,
    PERF_TIMER_SAMPLE = 4096, /* `misc` is how many periods it stands for */
};

#define PERF_MISC_IN_KERNEL(misc) (((misc)&7) == 1)
#define PERF_MISC_OUT (1U << 13)
#define PERF_MISC_EXEC (1U << 13)
#define PERF_MISC_PREEMPTED (1U << 14)
#define PERF_REGISTERS_64 2
/* Addresses from the first up are the kernel's marks between the parts of a chain. */
#define PERF_FIRST_MARK ((uint64_t)-4095)
#define PERF_USER_MARK ((uint64_t)-512)

struct perf_header {
    uint32_t type;
    uint16_t misc, bytes;
};

/* After its header a sample has its time, and the length and addresses of the chain of frame
 * pointers. One with a stack goes on with PERF_REGISTERS_64, the registers, a length, that many
 * bytes of stack, and how many of them are filled. A timer's registers are in DWARF's order, and it
 * has two copies instead, each an address, a length and that many bytes. Every other record ends
 * with its time. */
struct perf_record {
    uint32_t type;
    uint16_t misc;
    uint64_t ns;
    struct stack_copy body; /* all after the header, from address 0 */
};

/* 0 past the end. */
static inline uint64_t perf_record_word(const struct perf_record *record, uint64_t index)
{
    uint64_t word;
    return stack_copy_read(&record->body, index * sizeof word, &word) ? word : 0;
}

/* False if the sample has no registers. `interrupted` is empty unless a timer has found the thread
 * in a handler on an alternate stack. */
bool perf_record_stack(const struct perf_record *sample, struct registers *registers,
                       struct stack_copy *stack, struct stack_copy *interrupted);

size_t sample_buffer_bytes(uint32_t data_bytes);

struct perf_choice {
    uint32_t tid;
    uint64_t period_ns; /* 0 for no samples */
    bool with_kernel;
    bool is_own; /* each sample then ends the collector's doze */
    bool with_switches;
};

/* Set the two sizes before. Gives 0 or a negative errno, -ENOMEM if the buffer is too large. */
int sample_buffer_open_perf(struct sample_buffer *buffer, struct perf_choice choice);

/* If the head of the buffer may still be read, a page stays in its place for the caller to unmap.
 */
void sample_buffer_close(struct sample_buffer *buffer, bool may_be_read);

/* Takes the next record, if it is no later than `until_ns`. It lasts until the next call. */
bool sample_buffer_next(struct sample_buffer *buffer, uint64_t until_ns,
                        struct perf_record *record);

/* Reads the record at `at` without taking it, and moves `at` on. Start at the buffer's `read`. */
bool sample_buffer_peek(const struct sample_buffer *buffer, uint64_t *at,
                        struct perf_record *record);

/* Looks ahead of those for the next new mapping of code, and gives its time; or else 0. */
uint64_t sample_buffer_next_mapping(struct sample_buffer *buffer, struct mapping *mapping,
                                    char path[PATH_BYTES]);
