#include "core/shm/slab.h"

/* Shares of the segment. New paths stop early, so the paths that exist can still gain octaves. */
#define SHARING_PERCENT 15
#define PATH_PERCENT 55
#define VITAL_PERCENT 75

static bool holds_over(const struct segment *segment, uint32_t more_bytes, uint32_t percent)
{
    return (uint64_t)segment->header->slab_bytes + more_bytes >
           (uint64_t)segment->geometry.bytes * percent / 100;
}

bool slab_is_short(const struct segment *segment)
{
    return excess_u64(segment->header->slab_bytes,
                      segment->header->slow_bytes + segment->header->sample_bytes) >
           (uint64_t)segment->geometry.bytes * SHARING_PERCENT / 100;
}

static uint32_t *free_list(struct segment *segment, uint32_t bytes)
{
    return &segment->header->slab_free[bytes == sizeof(struct octave) ? 0 : __builtin_ctz(bytes)];
}

static uint32_t cut(struct segment *segment, uint32_t bytes, enum need need)
{
    if (bytes >= BLOCK_BYTES)
        return segment_take_blocks(segment, bytes / BLOCK_BYTES, need);

    bool is_odd = bytes & (bytes - 1);
    uint32_t *rest = &segment->header->slab_rest[is_odd];
    uint32_t align = is_odd ? 8 : (uint32_t)min_u64(bytes, 64);
    uint32_t at = (*rest + align - 1) & ~(align - 1);
    if (at % BLOCK_BYTES == 0 || at % BLOCK_BYTES + bytes > BLOCK_BYTES)
        at = segment_take_blocks(segment, 1, need);
    if (at)
        *rest = at + bytes;
    return at;
}

uint32_t slab_take(struct segment *segment, uint32_t bytes, enum need need)
{
    if (holds_over(segment, bytes, need == NEED_VITAL ? VITAL_PERCENT : PATH_PERCENT) ||
        !segment_spend(segment, bytes / 32))
        return 0;
    uint32_t *list = free_list(segment, bytes);
    uint32_t at = *list;
    /* Several blocks in a row have never been used, and most of a large table may never be. */
    bool is_zero = !at && bytes > BLOCK_BYTES;
    if (at)
        *list = *(uint32_t *)segment_at(segment, at);
    else
        at = cut(segment, bytes, need);
    if (!at || (uint64_t)at + bytes > segment->geometry.bytes)
        return 0;
    program_order();
    segment->header->slab_bytes += bytes;
    memset(segment_at(segment, at), 0, is_zero ? 0 : bytes);
    return at;
}

void slab_free(struct segment *segment, uint32_t offset, uint32_t bytes)
{
    uint32_t *list = free_list(segment, bytes);
    program_order();
    *(uint32_t *)segment_at(segment, offset) = *list;
    program_order();
    *list = offset;
    segment->header->slab_bytes -= bytes;
}

uint32_t slab_take_slow(struct segment *segment, uint32_t bytes, uint32_t percent)
{
    uint32_t at = slab_slow_is_under(segment, percent) ? slab_take(segment, bytes, NEED_VITAL) : 0;
    segment->header->slow_bytes += at ? bytes : 0;
    return at;
}

void slab_free_slow(struct segment *segment, uint32_t offset, uint32_t bytes)
{
    if (!offset)
        return;
    slab_free(segment, offset, bytes);
    segment->header->slow_bytes -= bytes;
}
