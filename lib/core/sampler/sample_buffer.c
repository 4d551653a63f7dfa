#include "core/sampler/sample_buffer.h"

#include "core/util/doze.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* struct perf_event_attr, since musl's headers come without the kernel's. */
struct event_settings {
    uint32_t type, bytes;
    uint64_t config, period, sample_type, read_format, flags;
    uint64_t unused[4];
    uint64_t registers;
    uint32_t stack_bytes;
    int32_t clock;
};
_Static_assert(sizeof(struct event_settings) == 96, "the third size that the kernel has known");

#define TYPE_SOFTWARE 1
#define CONFIG_TASK_CLOCK 1
#define CONFIG_NOTHING 9
#define SAMPLE_TIME_AND_CHAIN (1U << 2 | 1U << 5)
#define SAMPLE_REGISTERS_AND_STACK (1U << 12 | 1U << 13)
#define OPEN_CLOEXEC 8UL
enum {
    EXCLUDE_KERNEL = 1 << 5,
    EXCLUDE_HYPERVISOR = 1 << 6,
    REPORT_MAPPINGS = 1 << 8,
    REPORT_NAMES = 1 << 9,
    REPORT_THREADS = 1 << 13,
    TIME_EVERY_RECORD = 1 << 18,
    EXCLUDE_KERNEL_CHAIN = 1 << 21, /* newer kernels ask this of an ordinary user too */
    USE_CLOCK = 1 << 25,
    REPORT_SWITCHES = 1 << 26,
};

#if defined(__x86_64__)
#define REGISTERS_WANTED UINT64_C(0xff01ff)
/* Where the kernel puts each of DWARF's. */
static const uint8_t register_places[REGISTERS] = {0,  3,  2,  1,  4,  5,  6,  7, 9,
                                                   10, 11, 12, 13, 14, 15, 16, 8};
#define REGISTER_PLACE(number) register_places[number]
#else
#define REGISTERS_WANTED ((UINT64_C(1) << REGISTERS) - 1)
#define REGISTER_PLACE(number) (number)
#endif

size_t sample_buffer_bytes(uint32_t data_bytes)
{
    return getauxval(AT_PAGESZ) + data_bytes;
}

int sample_buffer_open_perf(struct sample_buffer *buffer, struct perf_choice choice)
{
    struct event_settings event = {
        .type = TYPE_SOFTWARE,
        .bytes = sizeof event,
        .config = choice.period_ns ? CONFIG_TASK_CLOCK : CONFIG_NOTHING,
        .period = choice.period_ns,
        .sample_type =
            SAMPLE_TIME_AND_CHAIN | (buffer->stack_bytes ? SAMPLE_REGISTERS_AND_STACK : 0),
        .flags = (choice.with_kernel ? 0 : EXCLUDE_KERNEL | EXCLUDE_KERNEL_CHAIN) |
                 EXCLUDE_HYPERVISOR | REPORT_MAPPINGS | REPORT_NAMES | REPORT_THREADS |
                 TIME_EVERY_RECORD | USE_CLOCK | (choice.with_switches ? REPORT_SWITCHES : 0),
        .registers = buffer->stack_bytes ? REGISTERS_WANTED : 0,
        .stack_bytes = buffer->stack_bytes,
        .clock = CLOCK_MONOTONIC,
    };
    int fd = (int)syscall(SYS_perf_event_open, &event, choice.tid, -1, -1, OPEN_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (choice.is_own)
        doze_end_with(fd);
    /* The mapping keeps the event alive, so it needs no descriptor. */
    void *page = mmap(NULL, sample_buffer_bytes(buffer->data_bytes), PROT_READ | PROT_WRITE,
                      MAP_SHARED, fd, 0);
    close(fd);
    if (page == MAP_FAILED)
        return -ENOMEM;
    buffer->page = page;
    buffer->is_perf = true;
    store_relaxed(&buffer->period_ns, choice.period_ns);
    buffer->read = buffer->scanned = 0;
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

/* Gives where the next record starts, or `at` again if there is none here. */
static uint64_t read_record(const struct sample_buffer *buffer, uint64_t at,
                            struct perf_record *record)
{
    /* order(buffer): acquire, so the records below the head are whole. */
    uint64_t head = load_acquire(&buffer->page->head);
    if (head <= at)
        return at;
    const uint64_t *data = (uint64_t *)buffer->page + sample_buffer_bytes(0) / sizeof *data;
    uint64_t mask = buffer->data_bytes / sizeof *data - 1, first = at / sizeof *data;
    uint64_t word = load_relaxed(&data[first & mask]);
    struct perf_header header;
    memcpy(&header, &word, sizeof header);
    uint64_t count = max_u64(header.bytes / sizeof word, 2) - 1;
    bool is_sample = header.type == PERF_SAMPLE || header.type == PERF_TIMER_SAMPLE;
    *record = (struct perf_record){header.type, header.misc,
                                   .body = {0, count * sizeof word, data, first + 1, mask}};
    record->ns = max_u64(perf_record_word(record, is_sample ? 0 : count - 1), 1);
    return min_u64(head, at + (count + 1) * sizeof word);
}

bool sample_buffer_peek(const struct sample_buffer *buffer, uint64_t *at,
                        struct perf_record *record)
{
    uint64_t before = *at;
    return (*at = read_record(buffer, before, record)) != before;
}

bool sample_buffer_next(struct sample_buffer *buffer, uint64_t until_ns, struct perf_record *record)
{
    /* order(buffer): release, or the writer could overwrite what we are still reading. */
    if (load_relaxed(&buffer->page->tail) != buffer->read)
        store_release(&buffer->page->tail, buffer->read);
    uint64_t next = read_record(buffer, buffer->read, record);
    if (next == buffer->read || record->ns > until_ns)
        return false;
    buffer->read = next;
    buffer->scanned = max_u64(buffer->scanned, record->type == PERF_MAPPING ? 0 : next);
    return true;
}

/* Its words are a pid and a thread, the address, the length, the offset, the path and the time. */
uint64_t sample_buffer_next_mapping(struct sample_buffer *buffer, struct mapping *mapping,
                                    char path[PATH_BYTES])
{
    struct perf_record record;
    uint64_t at = buffer->scanned;
    for (; (buffer->scanned = read_record(buffer, at, &record)) != at; at = buffer->scanned) {
        if (record.type != PERF_MAPPING)
            continue;
        uint64_t start = perf_record_word(&record, 1), word = 1;
        for (size_t i = 0; i < PATH_BYTES / sizeof word && word; i++) {
            word = perf_record_word(&record, 4 + i);
            memcpy(path + i * sizeof word, &word, sizeof word);
        }
        path[PATH_BYTES - 1] = '\0';
        *mapping = (struct mapping){start, start + perf_record_word(&record, 2),
                                    perf_record_word(&record, 3),
                                    .path = strcmp(path, "//anon") == 0 ? "" : path};
        return record.ns;
    }
    return 0;
}

/* Gives the place after it. */
static uint64_t take_copy(const struct perf_record *sample, uint64_t at, uint64_t address,
                          struct stack_copy *copy)
{
    *copy = sample->body;
    copy->address = address;
    copy->bytes = min_u64(perf_record_word(sample, at++), sample->body.bytes);
    copy->first += at;
    return at + copy->bytes / sizeof address;
}

bool perf_record_stack(const struct perf_record *sample, struct registers *registers,
                       struct stack_copy *stack, struct stack_copy *interrupted)
{
    uint64_t at = 2 + perf_record_word(sample, 1);
    if (perf_record_word(sample, at++) != PERF_REGISTERS_64)
        return false;
    for (uint32_t i = 0; i < REGISTERS; i++)
        registers->of[i] =
            perf_record_word(sample, at + (sample->type == PERF_SAMPLE ? REGISTER_PLACE(i) : i));
    at += REGISTERS;
    if (sample->type == PERF_SAMPLE) {
        at = take_copy(sample, at, registers->of[REGISTER_SP], stack);
        stack->bytes = min_u64(stack->bytes, perf_record_word(sample, at));
        interrupted->bytes = 0;
    } else {
        at = take_copy(sample, at + 1, perf_record_word(sample, at), stack);
        take_copy(sample, at + 1, perf_record_word(sample, at), interrupted);
    }
    return true;
}
