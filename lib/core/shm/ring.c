#include "core/shm/ring.h"

bool ring_extend(struct segment *segment, uint32_t position, uint32_t *next, bool is_for_stall)
{
    struct header *header = segment->header;
    if (load_relaxed(&header->queued_chunks) >= ring_most_queued(segment, is_for_stall))
        return false;
    if (!*next)
        store_relaxed(next,
                      segment_take_blocks(segment, 1, is_for_stall ? NEED_STALL : NEED_SPARE));
    if (!*next)
        return false;
    /* The collector reads the link only after it has seen a head in the next chunk. */
    struct block_link *link = segment_link(segment, position);
    store_relaxed(&link->end, position);
    store_relaxed(&link->next, *next);
    /* order(asleep): seq_cst, so that we see the collector asleep or it sees this chunk. */
    add_seq_cst(&header->queued_chunks, 1);
    return true;
}
