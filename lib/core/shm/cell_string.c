#include "core/shm/cell_string.h"

#include "core/shm/slab.h"

struct cell {
    uint32_t next;
    unsigned char bytes[CELL_BYTES - sizeof(uint32_t)];
};

uint32_t cell_string_put(struct segment *segment, const void *bytes, size_t length)
{
    uint32_t first = 0, *link = &first;
    for (size_t done = 0; done < length;) {
        uint32_t at = slab_take_slow(segment, CELL_BYTES, 100);
        if (!at) {
            cell_string_free(segment, first);
            return 0;
        }
        struct cell *cell = segment_at(segment, *link = at);
        size_t part = min_u64(length - done, sizeof cell->bytes);
        memcpy(cell->bytes, (const char *)bytes + done, part);
        done += part;
        link = &cell->next;
    }
    return first;
}

void cell_string_get(const struct segment *segment, uint32_t first, void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        const struct cell *cell = segment_at(segment, first);
        size_t part = min_u64(length - done, sizeof cell->bytes);
        memcpy((char *)bytes + done, cell->bytes, part);
        done += part;
        first = cell->next;
    }
}

void cell_string_free(struct segment *segment, uint32_t first)
{
    while (first && segment_spend(segment, 1)) {
        uint32_t next = ((const struct cell *)segment_at(segment, first))->next;
        slab_free_slow(segment, first, CELL_BYTES);
        first = next;
    }
}
