#include "core/format/histogram.h"

uint64_t histogram_percentile_ns(const struct bucket *buckets, size_t count, uint32_t per_10000)
{
    uint64_t calls = 0;
    for (size_t i = 0; i < count; i++)
        calls += buckets[i].count;
    uint64_t rank = calls / 10000 * per_10000 + (calls % 10000 * per_10000 + 9999) / 10000;

    size_t at = 0;
    for (uint64_t seen = buckets[0].count; seen < rank && at + 1 < count;)
        seen += buckets[++at].count;
    return histogram_middle_ns(buckets[at].index);
}
