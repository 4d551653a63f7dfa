#include "core/util/sort.h"

/* Shell's sort. */
void sort_in_place(void *elements, uint32_t count, size_t bytes, sort_order goes_before,
                   const void *context)
{
    char *all = elements;
    uint64_t held[2];
    for (size_t gap = count; gap > 1;) {
        gap = gap < 5 ? 1 : gap * 5 / 11;
        for (size_t i = gap; i < count; i++) {
            size_t at = i;
            memcpy(held, all + i * bytes, bytes);
            for (; at >= gap && goes_before(held, all + (at - gap) * bytes, context); at -= gap)
                memcpy(all + at * bytes, all + (at - gap) * bytes, bytes);
            memcpy(all + at * bytes, held, bytes);
        }
    }
}
