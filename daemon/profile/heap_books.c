#include "profile/heap_books.h"

#include "core/format/parse_value.h"

#include <math.h>

struct heap_books heap_books_of(const struct profile *profile)
{
    struct heap_books books = {0};
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct process_info *info = &profile->processes.at[i];
        books.setting_bytes = max_u64(books.setting_bytes, info->heap_setting);
        books.interval_bytes = max_u64(books.interval_bytes, info->heap_interval);
        books.stackless_bytes += info->heap_stackless_bytes;
        books.untracked_bytes += info->heap_untracked_bytes;
        books.folded_paths += info->heap_interval ? info->folded_paths : 0;
    }
    return books;
}

static double sample_bytes(const struct sample_node *sum)
{
    return (double)sum->variance * KIB * KIB / (double)max_u64(sum->value, 1);
}

/* Large blocks have an interval of their own. */
static bool is_of_large_blocks(const struct sample_node *sum)
{
    return sum->value / max_u64(sum->samples, 1) >= HEAP_USUAL_INTERVAL;
}

void heap_books_settle(struct profile *profile)
{
    struct sample_node sums[2] = {0};
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        if (node->kind != SAMPLE_KIND_ALLOC)
            continue;
        sums[is_of_large_blocks(node)].value += node->value;
        sums[is_of_large_blocks(node)].variance += node->variance;
    }
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        profile->heap_sample_bytes[i] = sample_bytes(&sums[i]);
}

/* A row that got none of the rare samples of a burst has no sign of them in its own variance. */
uint64_t heap_books_error(const struct profile *profile, const struct sample_node *sum)
{
    if (sum->variance)
        return round_u64(1.96 * KIB * sqrt((double)sum->variance) +
                         2 * max_double(profile->heap_sample_bytes[is_of_large_blocks(sum)] -
                                            2 * sample_bytes(sum),
                                        0));
    uint64_t interval = heap_books_of(profile).interval_bytes;
    /* With no sample at all, three intervals may still have passed. */
    return sum->value ? round_u64(1.96 * sqrt((double)sum->value * (double)interval))
                      : 3 * interval;
}
