#include "runtime/record/calibrate.h"

#include "core/util/clock.h"

#include <ringprof/probe.h>

#define SCOPES 8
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
