/* unwinding PID HZ SAMPLES: samples that process as `ringprof attach` does, and times the step from
 * each record to its frames. The caches are as cold as the rate leaves them. Prints one line for
 * each sample: the nanoseconds, and the frames. */
#include "core/sampler/sampler.h"
#include "core/util/pages.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CAP_BYTES (64 * MIB)
#define CACHE_BYTES (2 * MIB)

static uint32_t note_name(struct target *target, const char *text, size_t length)
{
    (void)target, (void)text, (void)length;
    return NAME_OTHER;
}

static void time_unwinding(struct sampler *sampler, const struct sampled_thread *thread,
                           const struct perf_record *sample)
{
    uint64_t keys[MAX_STACK_KEYS];
    struct stack_keys frames = {keys};
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    stack_keys_make(&frames, &sampler->space, &sampler->roots, sample, thread->buffer.stack_bytes);
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC);
    printf("%" PRIu64 " %u\n", end_ns - start_ns, frames.exact_count);
}

int main(int count, char **arguments)
{
    if (count != 4)
        return 2;
    struct segment segment;
    segment_view(&segment, pages_map(CAP_BYTES), CAP_BYTES);
    segment_format(&segment, CAP_BYTES, CAP_BYTES);
    struct unwind_cache cache = unwind_cache_make(pages_map(CACHE_BYTES), CACHE_BYTES);
    struct sampler sampler = {{(pid_t)strtol(arguments[1], NULL, 10), &segment, &cache, note_name}};
    sampler_set_rate(&sampler, (uint32_t)strtoul(arguments[2], NULL, 10));
    address_space_refresh(&sampler.space);
    while (segment.header->info.samples < strtoul(arguments[3], NULL, 10)) {
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), due_ns = sampler_review(&sampler, now_ns);
        struct perf_record record;
        if (due_ns == UINT64_MAX)
            return 1;
        for (uint32_t i = 0; i < sampler.threads.count; i++) {
            struct sampled_thread *thread = &sampler.threads.all[i];
            while (thread->tid && sample_buffer_next(&thread->buffer, now_ns, &record)) {
                if (record.type == PERF_SAMPLE)
                    time_unwinding(&sampler, thread, &record);
                sampler_take(&sampler, thread, NULL, &record);
            }
        }
        sampler_take_rest(&sampler, now_ns);
        usleep((useconds_t)((due_ns - now_ns) / 1000));
    }
    return 0;
}
