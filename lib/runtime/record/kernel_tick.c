#include "runtime/record/kernel_tick.h"

#include "runtime/process/os.h"

#include <time.h>

/* Only the first page is sure to be there: it is the one that the vDSO reads. */
#define PAGE_WORDS (4 * KIB / sizeof(uint64_t))
#define MOST_TRIES 1000

const uint64_t tick_nothing[2];

/* The child of a fork has the same page. */
static const uint64_t *page;
static bool has_looked;

uint64_t tick_read(const struct writer *writer)
{
    return load_relaxed(&writer->abi.coarse_clock) == tick_nothing
               ? clock_ns(CLOCK_MONOTONIC_COARSE) + 1 +
                     load_relaxed(load_relaxed(&writer->abi.sample_head))
               : ringprof_tick_(&writer->abi);
}

uint64_t tick_pause(const struct writer *writer)
{
    const uint64_t *clock = load_relaxed(&writer->abi.coarse_clock);
    uint64_t ns = clock == tick_nothing
                      ? clock_ns(CLOCK_MONOTONIC_COARSE)
                      : load_relaxed(&clock[0]) * NS_PER_S + load_relaxed(&clock[1]);
    return ns / NS_PER_US << 32 | WORD_PAUSE;
}

static void find_page(const struct mapping *mapping, void *unused)
{
    (void)unused;
    if (mapping->is_readable && strcmp(mapping->path, "[vvar]") == 0)
        page = (const uint64_t *)(uintptr_t)mapping->start;
}

/* In a time namespace the page holds only that namespace's offsets. */
static const uint64_t *find_clock(void)
{
    for (int try = 0; page && try < 3; try++) {
        uint64_t before = clock_ns(CLOCK_MONOTONIC_COARSE);
        for (const uint64_t *at = page; at + 1 < page + PAGE_WORDS; at++) {
            if (load_relaxed(&at[0]) == before / NS_PER_S &&
                load_relaxed(&at[1]) == before % NS_PER_S)
                return at;
        }
        if (clock_ns(CLOCK_MONOTONIC_COARSE) == before)
            break;
    }
    return tick_nothing;
}

void tick_check(struct segment *segment)
{
    struct session *session = session_get();
    struct timespec tick = {0, 0};
    if (!has_looked)
        proc_each_mapping(0, find_page, NULL);
    has_looked = true;
    if (!segment->header->info.tick_ns) {
        clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
        segment->header->info.tick_ns = max_u64((uint64_t)tick.tv_nsec, NS_PER_MS);
    }
    const uint64_t *clock = find_clock();
    store_relaxed(&session->coarse_clock, clock);
    for (uint32_t i = load_relaxed(&segment->header->slot_count); i-- > 0;) {
        if (load_relaxed(&session->writers[i].abi.coarse_clock) != clock)
            store_relaxed(&session->writers[i].abi.coarse_clock, clock);
    }
}

void tick_watch_samples(struct writer *writer, const uint64_t *head)
{
    if (load_relaxed(&writer->abi.sample_head) != head)
        store_relaxed(&writer->abi.sample_head, head);
}

bool tick_leave_samples(struct writer *writer, const uint64_t *head)
{
    if (load_relaxed(&writer->abi.sample_head) != head)
        return false;
    store_seq_cst(&writer->abi.sample_head, &writer->abi.zero);
    return true;
}

bool tick_has_left_samples(const struct writer *writer)
{
    for (int try = 0; try < MOST_TRIES; try++) {
        if (!(load_acquire(&writer->abi.state) & WORD_KIND_MASK)) /* order(rest) */
            return true;
    }
    return false;
}
