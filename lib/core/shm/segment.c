#include "core/shm/segment.h"

/* The collector's stack, and the pages of the library that it dirties. */
#define PRIVATE_FIXED_BYTES (256 * KIB)

static uint32_t whole_blocks(uint32_t bytes)
{
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

struct geometry segment_geometry(uint32_t cap_bytes)
{
    struct geometry geometry = {
        .name_capacity = cap_bytes / (2 * KIB),
        .text_capacity = whole_blocks(cap_bytes / 48),
        .slot_capacity = cap_bytes / (40 * KIB),
        .queue_capacity = cap_bytes / 8 / BLOCK_BYTES,
        .stall_capacity = cap_bytes / 64 / BLOCK_BYTES,
        .names_at = BLOCK_BYTES,
    };
    /* Private memory holds the names again, the writers, the budget's table, and a report while it
     * is written. */
    geometry.bytes = (cap_bytes - cap_bytes / 8 - PRIVATE_FIXED_BYTES) / (64 * KIB) * (64 * KIB);
    geometry.text_at =
        geometry.names_at + whole_blocks(geometry.name_capacity * (uint32_t)sizeof(struct name));
    geometry.links_at = geometry.text_at + geometry.text_capacity;
    geometry.blocks_at = geometry.links_at + whole_blocks(geometry.bytes / BLOCK_BYTES *
                                                          (uint32_t)sizeof(struct block_link));
    return geometry;
}

void segment_view(struct segment *segment, void *base, uint32_t cap_bytes)
{
    struct geometry geometry = segment_geometry(cap_bytes);
    *segment = (struct segment){
        .base = base,
        .header = base,
        .mask = (UINT32_MAX >> __builtin_clz(geometry.bytes - 1)) & ~UINT32_C(7),
        .geometry = geometry,
        .fuel = UINT64_MAX,
    };
}

void segment_format(struct segment *segment, uint32_t cap_bytes, uint32_t open_bytes)
{
    struct header *header = segment->header;
    header->magic = SEGMENT_MAGIC;
    header->version = SEGMENT_VERSION;
    header->host_address = (uintptr_t)segment->base;
    header->cap_bytes = cap_bytes;
    header->open_bytes = open_bytes;
    header->used_bytes = segment->geometry.blocks_at;
    header->name_count = NAME_FIRST_FREE;
    header->overflow.name = NAME_OTHER;
    header->info.memory_cap_bytes = cap_bytes;
    header->info.processes = 1;
}

static uint64_t next_version(uint64_t list, uint32_t block)
{
    return ((list >> 32) + 1) << 32 | block;
}

uint32_t segment_pop(struct segment *segment, uint64_t *list)
{
    /* order(free): acquire, so the last user has finished with the block and its link is set. The
     * version makes the swap fail if the block was taken and given back meanwhile. */
    uint64_t top = load_acquire(list);
    while ((uint32_t)top) {
        uint32_t next = load_relaxed(&segment_link(segment, (uint32_t)top)->next);
        if (swap_if_acq_rel(list, &top, next_version(top, next)))
            break;
    }
    return (uint32_t)top;
}

void segment_push(struct segment *segment, uint64_t *list, uint32_t block)
{
    uint64_t top = load_relaxed(list);
    /* order(free): release, or the next user could overwrite what we are still reading. */
    do
        store_relaxed(&segment_link(segment, block)->next, (uint32_t)top);
    while (!swap_if_acq_rel(list, &top, next_version(top, block)));
}

/* Probes cannot open pages for stalls, so every other need leaves enough of them open. */
static bool open_for(struct segment *segment, uint64_t end, enum need need)
{
    uint64_t kept = need == NEED_STALL ? 0 : segment->geometry.stall_capacity * BLOCK_BYTES;
    uint32_t wanted = (uint32_t)min_u64(end + kept, segment->geometry.bytes);
    /* order(open): acquire, so the pages are accessible before we touch them. */
    uint32_t open_bytes = load_acquire(&segment->header->open_bytes);
    return wanted <= open_bytes ||
           (need > NEED_STALL && (segment->open(segment, wanted) || end <= open_bytes));
}

uint32_t segment_take_blocks(struct segment *segment, uint32_t count, enum need need)
{
    static const uint32_t percent[] = {[NEED_SPARE] = 88,
                                       [NEED_STALL] = 90,
                                       [NEED_PATH] = 90,
                                       [NEED_THREAD] = 95,
                                       [NEED_VITAL] = 100};
    struct header *header = segment->header;
    uint32_t block = count == 1 ? segment_pop(segment, &header->free_blocks) : 0;
    if (block)
        return block;

    uint64_t limit = (uint64_t)segment->geometry.bytes * percent[need] / 100;
    uint64_t end;
    block = load_relaxed(&header->used_bytes);
    do {
        end = block + (uint64_t)count * BLOCK_BYTES;
        if (end > limit || (segment->open && !open_for(segment, end, need)))
            return 0;
    } while (!swap_if_relaxed(&header->used_bytes, &block, (uint32_t)end));
    return block;
}

void segment_free_block(struct segment *segment, uint32_t block)
{
    segment_push(segment, &segment->header->free_blocks, block);
}

static void raise_to(uint32_t *mark, uint32_t value)
{
    uint32_t seen = load_relaxed(mark);
    while (seen < value && !swap_if_relaxed(mark, &seen, value))
        continue;
}

void segment_publish_name(struct segment *segment, uint32_t name, const struct name *entry,
                          const char *text)
{
    struct name *shared = segment_name(segment, name);
    copy_shared((char *)segment->base + segment->geometry.text_at + entry->text_at, text,
                entry->length);
    store_relaxed(&shared->text_at, entry->text_at);
    store_relaxed(&shared->length, entry->length);
    store_relaxed(&shared->kind, entry->kind);
    store_relaxed(&shared->number, entry->number);
    /* order(name): release, or a reader could see the name before its text. */
    store_release(&shared->ready, (uint8_t)max_u64(load_relaxed(&shared->ready), 1));
    raise_to(&segment->header->text_bytes, entry->text_at + entry->length);
    raise_to(&segment->header->name_count, name + 1);
}

void journal_note(struct segment *segment, uint64_t *field, uint64_t value)
{
    struct journal *journal = &segment->header->journal;
    journal->entries[segment->journal_count].at = segment_offset(segment, field);
    journal->entries[segment->journal_count++].value = value;
}

void journal_move(struct segment *segment, uint64_t *to, uint64_t *from)
{
    uint64_t amount = load_relaxed(from);
    journal_note(segment, to, *to + amount);
    journal_note(segment, from, 0);
}

void journal_recover(struct segment *segment)
{
    struct journal *journal = &segment->header->journal;
    uint64_t count = min_u64(journal->committed, JOURNAL_ENTRIES);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t *field = segment_at(segment, (uint32_t)journal->entries[i].at);
        store_relaxed(field, journal->entries[i].value);
    }
    program_order();
    journal->committed = 0;
    program_order();
}

void journal_commit(struct segment *segment)
{
    segment_note_progress(segment);
    segment->header->journal.committed = segment->journal_count;
    segment->journal_count = 0;
    program_order();
    journal_recover(segment);
}
