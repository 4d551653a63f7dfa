/* Perf events, and reading either kind of buffer. cpu_timer.c has the timers. */
#include "runtime/sampling/sample_buffer.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* struct perf_event_attr, since musl's headers come without the kernel's. */
struct event_settings {
    uint32_t type, bytes;
    uint64_t config, period, sample_type, read_format, flags;
    uint64_t unused[5];
    uint32_t unused_too;
    int32_t clock;
};
_Static_assert(sizeof(struct event_settings) == 96, "the third size that the kernel has known");

#define TYPE_SOFTWARE 1
#define CONFIG_TASK_CLOCK 1
#define SAMPLE_TIME_AND_CHAIN (1U << 2 | 1U << 5)
#define OPEN_CLOEXEC 8UL
enum {
    EXCLUDE_KERNEL = 1 << 5,
    EXCLUDE_HYPERVISOR = 1 << 6,
    REPORT_MAPPINGS = 1 << 8,
    REPORT_NAMES = 1 << 9,
    REPORT_THREADS = 1 << 13,
    TIME_EVERY_RECORD = 1 << 18,
    EXCLUDE_KERNEL_FRAMES = 1 << 21,
    USE_CLOCK = 1 << 25,
    REPORT_SWITCHES = 1 << 26,
};

size_t sample_buffer_bytes(uint32_t data_bytes)
{
    return getauxval(AT_PAGESZ) + data_bytes;
}

int sample_buffer_open_perf(struct sample_buffer *buffer, uint32_t tid, uint32_t hz,
                            bool with_kernel)
{
    struct event_settings event = {
        .type = TYPE_SOFTWARE,
        .bytes = sizeof event,
        .config = CONFIG_TASK_CLOCK,
        .period = NS_PER_S / hz,
        .sample_type = SAMPLE_TIME_AND_CHAIN,
        .flags = (with_kernel ? 0 : EXCLUDE_KERNEL) | EXCLUDE_HYPERVISOR | REPORT_MAPPINGS |
                 REPORT_NAMES | REPORT_THREADS | TIME_EVERY_RECORD | EXCLUDE_KERNEL_FRAMES |
                 USE_CLOCK | REPORT_SWITCHES,
        .clock = CLOCK_MONOTONIC,
    };
    int fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, OPEN_CLOEXEC);
    if (fd < 0)
        return -errno;
    /* The mapping keeps the event alive, so it needs no descriptor. */
    void *page = mmap(NULL, sample_buffer_bytes(buffer->data_bytes), PROT_READ | PROT_WRITE,
                      MAP_SHARED, fd, 0);
    close(fd);
    if (page == MAP_FAILED)
        return -ENOMEM;
    buffer->page = page;
    buffer->is_perf = true;
    return 0;
}

void sample_buffer_close(struct sample_buffer *buffer, bool may_be_read)
{
    /* A timer's buffer stays for the next thread, since a handler may still be writing to it. */
    if (buffer->has_timer) {
        syscall(SYS_timer_delete, buffer->timer);
    } else if (buffer->is_perf) {
        size_t bytes = sample_buffer_bytes(buffer->data_bytes),
               kept = may_be_read ? sample_buffer_bytes(0) : 0;
        if (!kept || mmap(buffer->page, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                          -1, 0) != MAP_FAILED)
            munmap((char *)buffer->page + kept, bytes - kept);
        buffer->page = NULL;
    }
    buffer->has_timer = buffer->is_perf = false;
}

uint64_t sample_buffer_next(struct sample_buffer *buffer, uint64_t until_ns,
                            struct perf_record *record)
{
    /* order(buffer): acquire, so the records below the head are whole. */
    uint64_t head = load_acquire(&buffer->page->head), tail = load_relaxed(&buffer->page->tail);
    if (head == tail)
        return 0;
    const uint64_t *data = (uint64_t *)buffer->page + sample_buffer_bytes(0) / sizeof *data;
    uint64_t mask = buffer->data_bytes / sizeof *data - 1, first = tail / sizeof *data;
    uint64_t header = load_relaxed(&data[first & mask]);
    memcpy(record, &header, sizeof header);
    uint64_t count = max_u64(record->bytes / sizeof *data, 2) - 1;
    bool is_sample = record->type == PERF_SAMPLE || record->type == PERF_TIMER_SAMPLE;
    uint64_t ns = load_relaxed(&data[(first + (is_sample ? 1 : count)) & mask]);
    if (ns > until_ns)
        return 0;
    for (uint64_t i = 0; i < min_u64(count, COUNT_OF(record->words)); i++)
        record->words[i] = load_relaxed(&data[(first + 1 + i) & mask]);
    /* order(buffer): release, or the writer could overwrite what we are still reading. */
    store_release(&buffer->page->tail, min_u64(head, tail + (count + 1) * sizeof *data));
    return max_u64(ns, 1);
}
