#include "profile/heap_books.h"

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

uint64_t heap_books_error(const struct profile *profile, const struct sample_node *sum)
{
    if (sum->variance)
        return round_u64(1.96 * KIB * sqrt((double)sum->variance));
    uint64_t interval = heap_books_of(profile).interval_bytes;
    /* With no sample at all, three intervals may still have passed. */
    return sum->value ? round_u64(1.96 * sqrt((double)sum->value * (double)interval))
                      : 3 * interval;
}
