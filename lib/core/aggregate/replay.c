#include "core/aggregate/replay.h"

#include "core/aggregate/drain.h"
#include "core/shm/ring.h"
#include "core/shm/span_table.h"

#include <stdlib.h>
#include <unistd.h>

#define FUEL_PER_BYTE 4

/* The parts of a slot that its thread goes on writing while we copy. */
struct slot_start {
    uint64_t head;
    uint32_t offset, state;
    struct untimed untimed;
};

/* Every step of the collector changes one of these. */
struct progress {
    uint64_t count, commit;
};

struct source {
    replay_reader read;
    void *context;
};

static struct progress read_progress(struct source source)
{
    struct progress progress = {0, 0};
    uint32_t slot = 0;
    source.read(source.context, &progress.count, offsetof(struct header, progress), 8);
    source.read(source.context, &slot, offsetof(struct header, draining), sizeof slot);
    if (slot)
        source.read(source.context, &progress.commit,
                    slot + (uint32_t)offsetof(struct slot, commit), sizeof progress.commit);
    return progress;
}

#define READ_FIELD(source, slot_at, field, to)                                              \
    (source).read((source).context, to, (slot_at) + (uint32_t)offsetof(struct slot, field), \
                  sizeof *(to))

/* order(state), order(head), order(counter), order(progress): acquire, so that what we read next is
 * at least as new as what we have read. */
static void keep_order(void)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

static uint32_t read_starts(struct source source, uint32_t first, struct slot_start *starts,
                            uint32_t capacity)
{
    uint32_t count = 0;
    for (uint32_t at = first; at && count < capacity; count++) {
        struct slot_start *start = &starts[count];
        start->offset = at;
        if (!READ_FIELD(source, at, state, &start->state))
            break;
        keep_order();
        if (!READ_FIELD(source, at, head, &start->head) ||
            !READ_FIELD(source, at, untimed, &start->untimed) ||
            !READ_FIELD(source, start->offset, next, &at))
            break;
    }
    keep_order();
    return count;
}

static bool copy_part(struct segment *segment, struct source source, uint32_t from, uint32_t end,
                      uint64_t untrusted_bytes)
{
    return source.read(source.context, segment->base + from, from,
                       (uint32_t)min_u64(untrusted_bytes, end - from));
}

/* The tables have room for the whole cap, and copying what is not in use would take far longer. */
static bool copy_used(struct segment *segment, struct source source, uint32_t used)
{
    const struct geometry *at = &segment->geometry;
    const struct header *untrusted = segment->header;
    return copy_part(segment, source, 0, at->names_at, UINT32_MAX) &&
           copy_part(segment, source, at->names_at, at->text_at,
                     (uint64_t)untrusted->name_count * sizeof(struct name)) &&
           copy_part(segment, source, at->text_at, at->links_at, untrusted->text_bytes) &&
           copy_part(segment, source, at->links_at, used, UINT32_MAX);
}

/* Heads and the places of counters are read before what they point to, and put back afterwards. */
static bool copy(struct replay *replay, struct source source, struct slot_start *starts,
                 uint32_t *count)
{
    struct segment *segment = &replay->segment;
    struct header *header = segment->header;
    struct progress before = read_progress(source);
    uint32_t first = 0, used = 0;
    keep_order();
    source.read(source.context, &first, offsetof(struct header, threads), sizeof first);
    *count = read_starts(source, first, starts, segment->geometry.slot_capacity);
    source.read(source.context, &used, offsetof(struct header, used_bytes), sizeof used);
    if (used < segment->geometry.blocks_at || used > segment->geometry.bytes ||
        !copy_used(segment, source, used))
        return false;
    keep_order();
    struct progress after = read_progress(source);
    replay->consistent = before.count == after.count && before.commit == after.commit;

    header->threads = first;
    header->used_bytes = used;
    header->free_blocks = 0; /* threads may have taken from it meanwhile */
    segment->fuel = (uint64_t)used * FUEL_PER_BYTE;
    for (uint32_t i = 0; i < *count; i++) {
        struct slot *slot = slot_at(segment, starts[i].offset);
        slot->state = starts[i].state;
        slot->untimed = starts[i].untimed;
        if (slot->head != starts[i].head) {
            slot->head = starts[i].head;
            slot->dropped = 0;
        }
    }
    return true;
}

int replay_open(struct replay *replay, replay_reader read, void *context, int64_t clock_shift_ns)
{
    struct source source = {read, context};
    struct header untrusted;
    if (!read(context, &untrusted, 0, sizeof untrusted) || untrusted.magic != SEGMENT_MAGIC)
        return -EPROTO;
    if (untrusted.version != SEGMENT_VERSION)
        return -EPROTONOSUPPORT;
    if (untrusted.cap_bytes < SEGMENT_MIN_CAP_BYTES || untrusted.cap_bytes > SEGMENT_MAX_CAP_BYTES)
        return -EPROTO;

    struct segment *segment = &replay->segment;
    segment_view(segment, NULL, untrusted.cap_bytes);
    void *base = calloc(1, (size_t)segment->mask + 8 + SEGMENT_SLACK_BYTES);
    struct slot_start *starts = malloc(segment->geometry.slot_capacity * sizeof *starts);
    segment_view(segment, base, untrusted.cap_bytes);
    uint32_t count = 0;
    if (!base || !starts || !copy(replay, source, starts, &count)) {
        int error = base && starts ? -EPROTO : -ENOMEM;
        free(starts);
        replay_close(replay);
        return error;
    }
    bool hardware = untrusted.info.clock != CLOCK_KIND_MONOTONIC;
    replay->now = clock_pair_now(hardware);
    replay->now.ns += (uint64_t)clock_shift_ns;
    replay->now.ticks += hardware ? 0 : (uint64_t)clock_shift_ns;

    journal_recover(segment);
    clock_rate_update(&segment->header->rate, replay->now);
    for (uint32_t i = 0; i < count; i++) {
        struct slot *slot = slot_at(segment, starts[i].offset);
        if (starts[i].state != SLOT_LIVE)
            continue;
        drain_recover(segment, slot);
        drain_slot(segment, slot, ring_head(segment, slot), replay->now, replay->now);
    }
    span_recover(segment);
    drain_end_pass(segment, replay->now.ns);
    free(starts);
    return 0;
}

void replay_close(struct replay *replay)
{
    free(replay->segment.base);
}
