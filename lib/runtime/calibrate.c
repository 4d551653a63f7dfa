#include "runtime/calibrate.h"

#include "runtime/tick.h"
#include "runtime/writer.h"

#include <ringprof/probe.h>

#define SCOPES 8
#define COUNTED_CALLS 1000
#define RECORDS (2 * SCOPES + 2)

static void record_empty_scopes(struct ringprof_record_ records[RECORDS], bool hardware_clock)
{
    uint64_t head;
    struct ringprof_writer_ storage = {0, (uintptr_t)records, UINT64_MAX, &head};
    struct ringprof_writer_ *volatile writer = &storage;
    for (int i = 0; hardware_clock && i < RECORDS / 2; i++) {
        uint64_t word = WORD_ENTER | ringprof_place_();
        ringprof_put_(writer, word, load_relaxed(&writer->state) + RINGPROF_DEPTH_STEP_);
        ringprof_put_(writer, word_exit(word), 0);
    }
    for (int i = 0; !hardware_clock && i < RECORDS; i++)
        ringprof_append_(writer, storage.cursor, clock_ns(CLOCK_MONOTONIC), 0);
}

/* A mean and not a median, since some counters advance in steps as long as a probe. */
static struct probe_cost measure(bool hardware_clock)
{
    struct ringprof_record_ records[RECORDS] = {{0, 0}};
    uint64_t enter = 0, exit = 0;
    record_empty_scopes(records, hardware_clock);
    for (int i = 2; i < RECORDS; i += 2) {
        enter += min_u64(records[i].ticks - records[i - 1].ticks, UINT16_MAX);
        exit += min_u64(records[i + 1].ticks - records[i].ticks, UINT16_MAX);
    }
    return (struct probe_cost){(uint32_t)(enter * 16 / SCOPES), (uint32_t)(exit * 16 / SCOPES)};
}

uint64_t calibrate_resume(struct probe_cost *estimate, bool hardware_clock)
{
    /* Of two tries, the quicker had warm caches and no interrupt. */
    struct probe_cost a = measure(hardware_clock), b = measure(hardware_clock);
    struct probe_cost now = a.enter + a.exit < b.enter + b.exit ? a : b;
    uint32_t before = estimate->enter + estimate->exit;
    if (!before || now.enter + now.exit < before / 2)
        *estimate = now;
    else if (now.enter + now.exit < before * 3)
        *estimate = (struct probe_cost){(3 * estimate->enter + now.enter) / 4,
                                        (3 * estimate->exit + now.exit) / 4};
    return word_of_resume(
               (struct probe_cost){(estimate->enter + 8) / 16, (estimate->exit + 8) / 16}) |
           (hardware_clock ? 0 : RESUME_COST_IS_NS);
}

double calibrate_counting_ns(void)
{
    const uint64_t gate = word_of_name(NAME_OTHER) | RINGPROF_GATE_SHED_ | WORD_ENTER;
    uint64_t untimed[2] = {0, 0}, tally = 0;
    /* Nothing may send this writer to the library: it sees no tick, and no call is timed. */
    struct writer writer = {.abi = {.untimed = untimed,
                                    .tallies = (char *)((uintptr_t)&tally - gate / WORD_ENTER),
                                    .random = UINT64_C(1) << 63,
                                    .coarse_clock = tick_nothing,
                                    .sample_head = tick_nothing}};
    struct ringprof_site_ site = {&gate};
    struct writer *own = writer_self();
    uint64_t quickest_ns = UINT64_MAX;
    writer_become(&writer);
    for (int try = 0; try < 5; try++) {
        uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < COUNTED_CALLS; i++) {
            struct ringprof_scope_ scope = ringprof_enter_(&site);
            ringprof_exit_(&scope);
        }
        quickest_ns = min_u64(quickest_ns, clock_ns(CLOCK_MONOTONIC) - start_ns);
    }
    writer_become(own);
    return (double)max_u64(quickest_ns, 1) / COUNTED_CALLS;
}
