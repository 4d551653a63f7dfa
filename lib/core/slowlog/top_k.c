#include "core/slowlog/top_k.h"

#include "core/shm/slab.h"

#define FIRST_CAPACITY 7
/* Of the slow calls' memory. */
#define FIRST_PERCENT 60
#define GROWTH_PERCENT 50

static uint32_t bytes_for(uint32_t capacity)
{
    return (capacity + 1) * (uint32_t)sizeof(struct slice);
}

static uint32_t capacity_of(const struct top_k *list)
{
    return list->capacity == FIRST_CAPACITY ? FIRST_CAPACITY : MOST_SLICES;
}

/* Of two that took as long, the callee goes first, so that a list holds the callers of its calls.
 */
static bool is_less(const struct slice *a, const struct slice *b)
{
    return a->duration_ns != b->duration_ns ? a->duration_ns < b->duration_ns : a->depth > b->depth;
}

void top_k_add(struct top_k *list, struct slice slice)
{
    uint32_t capacity = capacity_of(list), at = list->count;
    if (at < capacity) {
        for (; at && is_less(&slice, &list->at[(at - 1) / 2]); at = (at - 1) / 2)
            list->at[at] = list->at[(at - 1) / 2];
        list->at[at] = slice;
        program_order();
        list->count++;
        return;
    }
    if (!is_less(&list->at[0], &slice))
        return;
    at = 0;
    for (uint32_t child = 1; child < capacity; at = child, child = 2 * child + 1) {
        child += child + 1 < capacity && is_less(&list->at[child + 1], &list->at[child]);
        if (!is_less(&list->at[child], &slice))
            break;
        list->at[at] = list->at[child];
    }
    list->at[at] = slice;
}

static void grow(struct segment *segment, uint32_t *list)
{
    uint32_t old = *list, capacity = old ? MOST_SLICES : FIRST_CAPACITY;
    uint32_t at =
        slab_take_slow(segment, bytes_for(capacity), old ? GROWTH_PERCENT : FIRST_PERCENT);
    if (!at)
        return;
    struct top_k *larger = segment_at(segment, at);
    if (old)
        memmove(larger, segment_at(segment, old), bytes_for(FIRST_CAPACITY));
    larger->capacity = capacity;
    program_order();
    *list = at;
    slab_free_slow(segment, old, bytes_for(FIRST_CAPACITY));
}

static bool could_grow(const struct top_k *list)
{
    return list->capacity == FIRST_CAPACITY && list->count >= FIRST_CAPACITY;
}

void top_k_offer(struct segment *segment, uint32_t *list, struct slice slice)
{
    if (!*list || could_grow(segment_at(segment, *list)))
        grow(segment, list);
    if (*list)
        top_k_add(segment_at(segment, *list), slice);
}

uint64_t top_k_least_ns(const struct segment *segment, uint32_t list)
{
    const struct top_k *longest = segment_at(segment, list);
    bool has_room = !list || longest->count < capacity_of(longest) ||
                    (could_grow(longest) && slab_slow_is_under(segment, GROWTH_PERCENT));
    return has_room ? 0 : longest->at[0].duration_ns;
}

const struct slice *top_k_slices(const struct segment *segment, uint32_t list, uint32_t *count)
{
    const struct top_k *longest = segment_at(segment, list);
    *count = list ? (uint32_t)min_u64(longest->count, capacity_of(longest)) : 0;
    return longest->at;
}

void top_k_free(struct segment *segment, uint32_t *list)
{
    uint32_t old = *list;
    *list = 0;
    slab_free_slow(segment, old, bytes_for(capacity_of(segment_at(segment, old))));
}
