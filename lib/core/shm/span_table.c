#include "core/shm/span_table.h"

#define POSITION_BITS 20
#define MOST_TRIES 48

/* The table is a block or more of bits, one for each span that has ended, and then the spans. */
static uint32_t bit_bytes(const struct segment *segment)
{
    return (span_capacity(segment) / 8 + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static uint64_t *bits_at(const struct segment *segment, uint32_t position)
{
    return segment_at(segment, span_table_at(segment) + position / 64 * 8);
}

struct span *span_at(const struct segment *segment, uint64_t id)
{
    uint32_t position = (uint32_t)id & (span_capacity(segment) - 1);
    return segment_at(segment, span_table_at(segment) + bit_bytes(segment) +
                                   position * (uint32_t)sizeof(struct span));
}

/* The top bit keeps an id from being 0. */
static uint64_t id_of(uint64_t state, uint64_t position)
{
    uint64_t top = UINT64_C(1) << (SPAN_ID_BITS - 1);
    return top | (state >> 8 << POSITION_BITS & (top - 1)) |
           (position & ((1U << POSITION_BITS) - 1));
}

/* Several blocks at once have never been used, and so are zero. */
static bool make_table(struct segment *segment)
{
    uint32_t count =
        (bit_bytes(segment) + span_capacity(segment) * (uint32_t)sizeof(struct span)) / BLOCK_BYTES;
    uint32_t table = segment_take_blocks(segment, count, NEED_THREAD), none = 0;
    /* order(spans): release. */
    if (table && !swap_if_acq_rel(&segment->header->span_table, &none, table)) {
        while (count--)
            segment_free_block(segment, table + count * BLOCK_BYTES);
    }
    return span_table_at(segment) != 0;
}

static uint64_t begin_at(const struct segment *segment, uint64_t position,
                         const struct span_start *start)
{
    position &= span_capacity(segment) - 1;
    struct span *span = span_at(segment, position);
    uint64_t state = load_relaxed(&span->state), next = state + SPAN_STATES + 1;
    /* order(span): acquire, so the collector has finished reading the last span here. */
    if (state & SPAN_STATES || !swap_if_acq_rel(&span->state, &state, next | SPAN_BUSY))
        return 0;
    store_relaxed(&span->start_ns, start->now_ns);
    store_relaxed(&span->name, start->name);
    store_relaxed(&span->tid, start->tid);
    store_relaxed(&span->tag_size, 0);
    store_relaxed(&span->stands_for, (uint16_t)excess_u64(start->weight, 1));
    /* order(span): release, or the collector could show the last span's name and start. */
    store_release(&span->state, next | SPAN_OPEN | (start->weight ? 0 : SPAN_SHED));
    return id_of(next, position);
}

uint64_t span_begin(struct segment *segment, struct span_start start, bool *needs_collector)
{
    if (!span_table_at(segment) && !make_table(segment))
        return 0;
    /* A hint from before a fork may name a position that readers of this segment do not look at. */
    bool has_hint =
        start.hint && !start.weight &&
        (start.hint & (span_capacity(segment) - 1)) < load_relaxed(&segment->header->spans_begun);
    uint64_t id = has_hint ? begin_at(segment, start.hint, &start) : 0;
    if (id)
        return id;
    uint64_t turn = add_relaxed(&segment->header->spans_begun, 1), scatter = turn;
    *needs_collector = turn % (span_capacity(segment) / 8) == 0;
    /* Spans that stay open lie in runs, so after the first try we look anywhere. */
    for (int try = 0; !id && try < MOST_TRIES; try++, turn = scatter >> 33) {
        id = begin_at(segment, turn, &start);
        scatter = scatter * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    }
    return id;
}

/* Sets `bit` in an open span that has none of `unless`. Nobody waits: the loser does nothing. */
static struct span *seize(const struct segment *segment, uint64_t id, uint64_t bit, uint64_t unless)
{
    struct span *span = span_table_at(segment) ? span_at(segment, id) : NULL;
    uint64_t state = span ? load_relaxed(&span->state) : 0;
    while (state & SPAN_OPEN && !(state & unless) && id_of(state, id) == id) {
        if (swap_if_acq_rel(&span->state, &state, state | bit)) /* order(span) */
            return span;
    }
    return NULL;
}

static void let_go(struct span *span)
{
    /* order(span): release, or the collector could keep half of a tag. */
    __atomic_fetch_and(&span->state, ~(uint64_t)SPAN_BUSY, __ATOMIC_RELEASE);
}

void span_tag(struct segment *segment, uint64_t id, const char *text, uint8_t size)
{
    struct span *span = seize(segment, id, SPAN_BUSY, SPAN_BUSY | SPAN_CLOSING);
    if (!span)
        return;
    size = tag_size_over(span->tag, load_relaxed(&span->tag_size), text, size);
    copy_shared(span->tag, text, tag_kept_bytes(size));
    store_relaxed(&span->tag_size, size);
    let_go(span);
}

void span_rename(struct segment *segment, uint64_t id, uint32_t name)
{
    struct span *span = seize(segment, id, SPAN_BUSY, SPAN_BUSY | SPAN_CLOSING);
    if (!span)
        return;
    store_relaxed(&span->name, name);
    let_go(span);
}

bool span_make_known(struct segment *segment, uint64_t id)
{
    return seize(segment, id, SPAN_KNOWN, SPAN_CLOSING);
}

void span_mark_ended(const struct segment *segment, uint32_t position)
{
    /* order(ended): release, so that whoever sees the bit sees the state. */
    __atomic_fetch_or(bits_at(segment, position), UINT64_C(1) << position % 64, __ATOMIC_RELEASE);
}

static void hand_over(struct segment *segment, uint64_t id, uint64_t now_ns)
{
    struct span *span = span_at(segment, id);
    store_relaxed(&span->end_ns, now_ns);
    /* order(span): release, or the collector could take the end of the last span here. */
    __atomic_fetch_or(&span->state, SPAN_ENDED | (now_ns ? 0 : SPAN_CANCELLED), __ATOMIC_RELEASE);
    span_mark_ended(segment, (uint32_t)id & (span_capacity(segment) - 1));
}

uint32_t span_end(struct segment *segment, uint64_t id, uint64_t now_ns)
{
    struct span *span = seize(segment, id, SPAN_CLOSING, SPAN_CLOSING);
    if (!span)
        return NAME_NONE;
    uint64_t state = load_relaxed(&span->state);
    uint32_t name = load_relaxed(&span->name);
    if (!(state & SPAN_SHED) ||
        segment_is_stalled_span(segment, excess_u64(now_ns, load_relaxed(&span->start_ns)))) {
        hand_over(segment, id, now_ns);
        return NAME_NONE;
    }
    if (state & (SPAN_KNOWN | SPAN_BUSY))
        hand_over(segment, id, 0);
    else
        store_release(&span->state, state & ~(uint64_t)SPAN_STATES); /* order(span) */
    return now_ns ? name : NAME_NONE;
}

bool span_any_has_ended(const struct segment *segment)
{
    for (uint32_t position = 0; span_table_at(segment) && position < span_capacity(segment);
         position += 64) {
        if (load_relaxed(bits_at(segment, position)))
            return true;
    }
    return false;
}

bool span_read(const struct segment *segment, uint32_t position, struct span *copy)
{
    const struct span *span = span_table_at(segment) ? span_at(segment, position) : NULL;
    /* Reading a page that was never touched would allocate it. */
    if (!span || position > load_relaxed(&segment->header->spans_begun))
        return false;
    copy->state = load_acquire(&span->state); /* order(span) */
    if (!(copy->state & SPAN_OPEN) || copy->state & SPAN_CANCELLED || span->counted == copy->state)
        return false;
    copy->start_ns = load_relaxed(&span->start_ns);
    copy->name = load_relaxed(&span->name);
    copy->tid = load_relaxed(&span->tid);
    copy->stands_for = load_relaxed(&span->stands_for);
    copy->tag_size = load_relaxed(&span->tag_size);
    copy_shared(copy->tag, span->tag, tag_kept_bytes(copy->tag_size));
    /* order(span): acquire, so that a shed span whose position has been used again shows. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return load_relaxed(&span->state) >> 8 == copy->state >> 8;
}

void span_recover(struct segment *segment)
{
    for (uint32_t position = 0; span_table_at(segment) && position < span_capacity(segment);
         position++) {
        struct span *span = span_at(segment, position);
        if (!(span->state & SPAN_ENDED))
            continue;
        span->state &= ~(uint64_t)SPAN_BUSY;
        span_mark_ended(segment, position);
    }
}

struct span *span_find(const struct segment *segment, uint64_t id, uint64_t *state)
{
    struct span *span = span_table_at(segment) ? span_at(segment, id) : NULL;
    *state = span ? load_acquire(&span->state) : 0; /* order(span) */
    return *state & SPAN_OPEN && !(*state & SPAN_CANCELLED) && id_of(*state, id) == id ? span
                                                                                       : NULL;
}

uint64_t span_take_ended(const struct segment *segment, uint32_t first)
{
    uint64_t *word = bits_at(segment, first);
    return load_relaxed(word) ? __atomic_exchange_n(word, 0, __ATOMIC_ACQUIRE)
                              : 0; /* order(ended) */
}

bool span_cancel_at(struct segment *segment, uint32_t position, uint64_t state)
{
    bool is_ours = seize(segment, id_of(state, position), SPAN_CLOSING, SPAN_CLOSING);
    if (is_ours)
        hand_over(segment, position, 0);
    return is_ours;
}
