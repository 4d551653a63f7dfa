#include "core/slowlog/top_k.h"

#include "core/shm/slab.h"

#include <string.h>

#define FIRST_CAPACITY 7
/* Of the slow calls' memory. */
#define FIRST_PERCENT 60
#define GROWTH_PERCENT 50

static uint32_t bytes_for(uint32_t capacity)
{
    return (capacity + 1) * (uint32_t)sizeof(struct passage);
}

static uint32_t capacity_of(const struct longest *list)
{
    return list->capacity == FIRST_CAPACITY ? FIRST_CAPACITY : LONGEST_MOST;
}

/* Of two that took as long, the callee goes first, so that a list holds the callers of its calls.
 */
static bool is_less(const struct passage *a, const struct passage *b)
{
    return a->duration_ns != b->duration_ns ? a->duration_ns < b->duration_ns : a->depth > b->depth;
}

void longest_add(struct longest *list, struct passage passage)
{
    uint32_t capacity = capacity_of(list), at = list->count;
    if (at < capacity) {
        for (; at && is_less(&passage, &list->at[(at - 1) / 2]); at = (at - 1) / 2)
            list->at[at] = list->at[(at - 1) / 2];
        list->at[at] = passage;
        program_order();
        list->count++;
        return;
    }
    if (!is_less(&list->at[0], &passage))
        return;
    at = 0;
    for (uint32_t child = 1; child < capacity; at = child, child = 2 * child + 1) {
        child += child + 1 < capacity && is_less(&list->at[child + 1], &list->at[child]);
        if (!is_less(&list->at[child], &passage))
            break;
        list->at[at] = list->at[child];
    }
    list->at[at] = passage;
}

static void grow(struct segment *segment, uint32_t *list)
{
    uint32_t old = *list, capacity = old ? LONGEST_MOST : FIRST_CAPACITY;
    uint32_t at =
        heap_take_slow(segment, bytes_for(capacity), old ? GROWTH_PERCENT : FIRST_PERCENT);
    if (!at)
        return;
    struct longest *larger = segment_at(segment, at);
    if (old)
        memmove(larger, segment_at(segment, old), bytes_for(FIRST_CAPACITY));
    larger->capacity = capacity;
    program_order();
    *list = at;
    heap_free_slow(segment, old, bytes_for(FIRST_CAPACITY));
}

static bool could_grow(const struct longest *list)
{
    return list->capacity == FIRST_CAPACITY && list->count >= FIRST_CAPACITY;
}

void longest_offer(struct segment *segment, uint32_t *list, struct passage passage)
{
    if (!*list || could_grow(segment_at(segment, *list)))
        grow(segment, list);
    if (*list)
        longest_add(segment_at(segment, *list), passage);
}

uint64_t longest_least_ns(const struct segment *segment, uint32_t list)
{
    const struct longest *longest = segment_at(segment, list);
    bool has_room = !list || longest->count < capacity_of(longest) ||
                    (could_grow(longest) && heap_slow_is_under(segment, GROWTH_PERCENT));
    return has_room ? 0 : longest->at[0].duration_ns;
}

const struct passage *longest_passages(const struct segment *segment, uint32_t list,
                                       uint32_t *count)
{
    const struct longest *longest = segment_at(segment, list);
    *count = list ? (uint32_t)min_u64(longest->count, capacity_of(longest)) : 0;
    return longest->at;
}

void longest_free(struct segment *segment, uint32_t *list)
{
    uint32_t old = *list;
    *list = 0;
    heap_free_slow(segment, old, bytes_for(capacity_of(segment_at(segment, old))));
}
