#include "runtime/heap/heap_profile.h"

#include "core/aggregate/sample_tree.h"
#include "core/format/parse_value.h"
#include "core/format/sample_kind.h"
#include "runtime/heap/heap_stack.h"
#include "runtime/heap/heap_tables.h"
#include "runtime/process/os.h"
#include "runtime/process/settings.h"
#include "runtime/sampling/own_sampler.h"

#include <unistd.h>

/* Parts of the segment's size, for the drafts and for the blocks. */
#define DRAFTS_PART 16
#define BLOCKS_PART 32
#define REVIEW_NS (100 * NS_PER_MS)
/* A draft whose mark has not come by then has lost it. */
#define MARK_PATIENCE_NS NS_PER_S
/* Sampling gets this part of the budget, counted in one core; and at least the second. */
#define BUDGET_PART 3
#define LEAST_PPM 1000
/* What a sample costs the thread that allocates. */
#define CAPTURE_NS 1500
/* The interval is at least that at which the heap's samples would fill this part of the table. So
 * it is half full only when the heap has grown a thousandfold from there. */
#define FILLING_PART 16
#define MOST_LARGE_INTERVAL (64 * HEAP_MOST_INTERVAL)

static struct {
    uint64_t began_ns, cost_ns[SIZES]; /* of the stretch that is being measured */
    uint64_t affordable[SIZES];        /* the least intervals that the budget pays for */
    uint64_t used_bytes; /* that the blocks in the table stand for, each up to its interval */
    uint32_t records_made, unused_record; /* the first of a list, plus one */
    double count_left_over;
    struct heap_tables *retired;
} own;

/* A block is sampled with a chance of 1 - e^-x. Each halving of x is undone by a squaring. */
static struct heap_record record_of(const struct heap_draft *draft)
{
    double x = min_double((double)max_u64(draft->bytes, 1) / (double)draft->interval, 32) / 1024;
    double chance = x * (1 - x / 2 * (1 - x / 3));
    for (int i = 0; i < 10; i++)
        chance *= 2 - chance;
    uint64_t count = (uint64_t)(own.count_left_over += 1 / chance);
    own.count_left_over -= (double)count;
    return (struct heap_record){1 / chance,
                                draft->bytes,
                                draft->entry,
                                0,
                                (uint32_t)min_u64(count, UINT32_MAX),
                                (uint32_t)min_u64(draft->interval, HEAP_MOST_INTERVAL)};
}

/* Its variance is never 0, which is what a snapshot has that does not know it. */
static void weigh(struct sample *sample, const struct heap_record *record)
{
    double kib = (double)record->bytes / KIB;
    sample->count = record->count;
    sample->value = round_u64((double)record->bytes * record->blocks);
    sample->variance = 1 + round_u64(kib * kib * record->blocks * (record->blocks - 1));
}

/* `sign` is 1 to add the block to `heap`, and -1 to take it out. */
static void count_block(struct segment *segment, const struct heap_record *record, int sign)
{
    struct sample sample;
    if (!record->node)
        return;
    weigh(&sample, record);
    sample_tree_change(segment, record->node, &sample, sign);
    own.used_bytes += (uint64_t)sign * min_u64(sample.value, record->interval);
}

/* Counts the block at the size that it has now, or gives up the record if it has been freed. */
static void follow_ticket(struct segment *segment, struct heap_tables *tables, uint32_t index)
{
    struct heap_record *record = &tables->records[index];
    if (record->blocks == 0)
        return;
    uint64_t ticket = load_relaxed(&tables->tickets[record->entry]);
    count_block(segment, record, -1);
    if (ticket_owner(ticket) == TICKET_FIRST_RECORD + index) {
        record->bytes = ticket >> TICKET_OWNER_BITS;
        count_block(segment, record, 1);
    } else {
        *record = (struct heap_record){.entry = own.unused_record};
        own.unused_record = index + 1;
    }
}

/* Passes a draft's ticket to a record. False if the block has been freed. */
static bool take_ticket(struct heap_tables *tables, struct heap_record *record, uint32_t draft,
                        uint32_t index)
{
    uint64_t *at = &tables->tickets[record->entry], ticket = load_relaxed(at);
    while (ticket_owner(ticket) == TICKET_FIRST_DRAFT + draft) {
        record->bytes = ticket >> TICKET_OWNER_BITS;
        if (swap_if_relaxed(at, &ticket, ticket_of(record->bytes, TICKET_FIRST_RECORD + index)))
            return true;
    }
    return false;
}

static struct sample stackless(struct segment *segment, uint64_t bytes)
{
    static uint64_t keys[2];
    keys[0] = sample_key(SAMPLE_NODE_THREAD, NAME_OTHER, 0);
    keys[1] = sample_key(SAMPLE_NODE_FRAME, NAME_OTHER, 0);
    segment->header->info.heap_stackless_bytes += bytes;
    return (struct sample){SAMPLE_KIND_ALLOC, 1, bytes, keys, 1, COUNT_OF(keys)};
}

static void take_draft(struct segment *segment, struct sampler *sampler, uint32_t draft_index)
{
    struct heap_tables *tables = heap_tables;
    const struct heap_draft *draft = heap_draft_at(tables, draft_index);
    struct heap_record record = record_of(draft);
    struct heap_stack stack;
    struct sample place = sampler ? heap_stack_of(sampler, draft, &stack)
                                  : stackless(segment, max_u64(draft->bytes, draft->interval));
    struct sample allocated = place;
    allocated.kind = SAMPLE_KIND_ALLOC;
    weigh(&allocated, &record);
    sample_tree_add(segment, &allocated);
    segment->header->info.heap_samples++;
    uint32_t index = own.unused_record ? own.unused_record - 1 : own.records_made;
    if (record.entry == HEAP_NO_ENTRY || index == tables->record_count) {
        segment->header->info.heap_untracked_bytes += allocated.value;
        return;
    }
    if (!take_ticket(tables, &record, draft_index, index))
        return;
    own.records_made += !own.unused_record;
    own.unused_record = tables->records[index].entry;
    place.kind = SAMPLE_KIND_HEAP;
    place.count = place.value = 0;
    record.node = sample_tree_add(segment, &place);
    tables->records[index] = record;
    count_block(segment, &record, 1);
}

static bool is_ready(const struct heap_tables *tables, uint32_t index)
{
    uint8_t state = load_acquire(&tables->draft_states[index]); /* order(draft) */
    return state == DRAFT_READY ||
           (state == DRAFT_MARKED &&
            clock_ns(CLOCK_MONOTONIC) >= heap_draft_at(tables, index)->ns + MARK_PATIENCE_NS);
}

static void free_draft(struct heap_tables *tables, uint32_t index)
{
    uint32_t units = heap_draft_at(tables, index)->units;
    store_relaxed(&tables->draft_states[index], DRAFT_NONE);
    add_relaxed(&tables->used_units[size_of_block(heap_draft_at(tables, index)->bytes)], -units);
    /* order(draft): release, so we have finished with its units. */
    __atomic_fetch_xor(&tables->claimed_units[index / 64],
                       ((UINT64_C(1) << units) - 1) << index % 64, __ATOMIC_RELEASE);
}

static void take_drafts(struct segment *segment, struct heap_tables *tables)
{
    struct sampler *sampler = NULL;
    uint64_t taken[SIZES] = {0}, all = 0, cpu_ns = 0;
    for (uint32_t i = 0; i < tables->draft_units; i++) {
        if (!load_relaxed(&tables->claimed_units[i / 64]))
            i |= 63;
        if (!is_ready(tables, i))
            continue;
        if (!all++) {
            cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
            sampler = heap_stack_prepare(own_sampler_for_looks(segment, true));
        }
        taken[size_of_block(heap_draft_at(tables, i)->bytes)]++;
        take_draft(segment, sampler, i);
        free_draft(tables, i);
    }
    uint64_t each_ns = all ? (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) / all + CAPTURE_NS : 0;
    for (int size = 0; size < SIZES; size++)
        own.cost_ns[size] += taken[size] * each_ns;
}

void heap_profile_take(struct segment *segment)
{
    struct heap_tables *tables = heap_tables;
    if (!tables)
        return;
    store_relaxed(&tables->growth_bytes, 0);
    take_drafts(segment, tables);
    for (uint32_t word = 0; word * 64 < own.records_made; word++) {
        uint64_t bits = load_relaxed(&tables->changed[word])
                            ? exchange_seq_cst(&tables->changed[word], 0)
                            : 0; /* order(changed) */
        for (; bits; bits &= bits - 1)
            follow_ticket(segment, tables, word * 64 + (uint32_t)__builtin_ctzll(bits));
    }
    if (load_relaxed(&tables->unplaced_bytes)) {
        struct sample rest = stackless(segment, exchange_seq_cst(&tables->unplaced_bytes, 0));
        segment->header->info.heap_untracked_bytes += rest.value;
        sample_tree_add(segment, &rest);
    }
}

static void on_mark(struct segment *segment, const struct slot *slot, uint32_t mark)
{
    struct heap_tables *tables = heap_tables;
    uint32_t index = mark % MOST_DRAFT_UNITS;
    if (!tables || load_acquire(&tables->draft_states[index]) != DRAFT_MARKED || /* order(draft) */
        heap_draft_at(tables, index)->mark != mark)
        return;
    struct heap_draft *draft = heap_draft_at(tables, index);
    draft->scope_count = (uint32_t)min_u64(slot_depth(slot), MAX_DEPTH);
    for (uint32_t i = 0; i < draft->scope_count; i++)
        draft->scopes[i] = word_name(slot_frames(segment, slot)[i + 1].word);
    store_relaxed(&tables->draft_states[index], DRAFT_READY);
}

static void make_tables(struct segment *segment)
{
    /* The table is never more than half full, so a bucket needs only that many records. */
    const size_t bucket_bytes =
        BUCKET_BLOCKS * (sizeof(uintptr_t) + sizeof(uint64_t) + sizeof(struct heap_record) / 2);
    uint32_t buckets = UINT32_C(1) << (31 - __builtin_clz((uint32_t)(segment->geometry.bytes /
                                                                     BLOCKS_PART / bucket_bytes)));
    uint32_t entries = buckets * BUCKET_BLOCKS;
    uint32_t units =
        (uint32_t)min_u64((segment->geometry.bytes / DRAFTS_PART / DRAFT_UNIT_BYTES + 63) / 64 * 64,
                          MOST_DRAFT_UNITS);
    size_t bytes = sizeof(struct heap_tables) + buckets * (bucket_bytes + 1) +
                   (size_t)units * DRAFT_UNIT_BYTES;
    struct heap_tables *tables =
        target_charge(&(struct target){.segment = segment}, bytes) ? pages_map(bytes) : NULL;
    if (!tables)
        return;
    *tables = (struct heap_tables){buckets - 1, entries / 2, units, (uintptr_t *)(tables + 1),
                                   .bytes = bytes};
    tables->tickets = (uint64_t *)(tables->addresses + entries);
    tables->records = (struct heap_record *)(tables->tickets + entries);
    tables->drafts = (char *)(tables->records + tables->record_count);
    tables->changed = (uint64_t *)heap_draft_at(tables, units);
    tables->is_idle = true;
    store_release(&heap_tables, tables); /* order(tables): release, so they have been laid out */
}

/* The cost goes with the number of samples, so each stretch corrects the intervals of the last.
 * Each size has half of the share, and what the other leaves of its half. */
static void follow_budget(const struct process_info *info, uint64_t now_ns)
{
    const uint64_t intervals[SIZES] = {info->heap_interval, heap_tables->large_interval};
    double share = (double)max_u64(settings.budget_ppm / BUDGET_PART, LEAST_PPM) / BUDGET_ALL_PPM;
    double allowed_ns = share * (double)(now_ns - own.began_ns);
    for (int size = 0; size < SIZES; size++) {
        double others_ns = min_double((double)own.cost_ns[!size], allowed_ns / 2);
        double load = (double)own.cost_ns[size] / (allowed_ns - others_ns);
        own.affordable[size] =
            settings.budget_ppm >= BUDGET_ALL_PPM
                ? 0
                : round_u64((double)intervals[size] *
                            (0.75 + min_double(load, size == SMALL ? 8 : 32) / 4));
    }
    own.began_ns = now_ns;
    own.cost_ns[SMALL] = own.cost_ns[LARGE] = 0;
}

uint64_t heap_profile_review(struct segment *segment, bool is_wanted, uint64_t now_ns)
{
    struct process_info *info = &segment->header->info;
    struct heap_hooks *hooks = load_acquire(&heap_offered); /* order(hooks) */
    info->heap_setting = settings.heap_bytes;
    info->heap_hooks = !hooks                 ? HEAP_HOOKS_MISSING
                       : hooks->are_in_effect ? HEAP_HOOKS_IN_EFFECT
                                              : HEAP_HOOKS_PASSED_OVER;
    if (!hooks)
        return UINT64_MAX;
    is_wanted &= settings.heap_bytes != 0;
    if (is_wanted && !heap_tables)
        make_tables(segment);
    if (!heap_tables)
        return UINT64_MAX;
    segment->on_allocation = on_mark;
    bool has_cost = own.cost_ns[SMALL] || own.cost_ns[LARGE];
    if (has_cost || now_ns >= own.began_ns + REVIEW_NS)
        store_relaxed(&heap_tables->is_idle,
                      !has_cost && max_u64(own.affordable[SMALL], own.affordable[LARGE]) <=
                                       settings.heap_bytes);
    if (now_ns >= own.began_ns + REVIEW_NS)
        follow_budget(info, now_ns);
    uint32_t capacity = (heap_tables->bucket_mask + 1) * BUCKET_BLOCKS;
    uint64_t least = max_u64(own.used_bytes / (capacity / FILLING_PART), own.affordable[SMALL]);
    uint64_t interval = min_u64(max_u64(settings.heap_bytes, least), HEAP_MOST_INTERVAL);
    store_relaxed(&heap_tables->large_interval,
                  max_u64(interval, min_u64(own.affordable[LARGE], MOST_LARGE_INTERVAL)));
    info->heap_interval = is_wanted ? interval : info->heap_interval;
    store_relaxed(&hooks->interval, is_wanted ? interval : 0);
    return is_wanted && !heap_tables->is_idle ? now_ns + REVIEW_NS : UINT64_MAX;
}

/* A signal handler may have forked inside a hook, which goes on with the old tables when it
 * returns. So they are only emptied, until the next generation. */
static void retire(struct heap_tables *tables)
{
    size_t page_bytes = (size_t)getpagesize();
    if (own.retired)
        munmap(own.retired, own.retired->bytes);
    madvise((char *)tables + page_bytes, excess_u64(tables->bytes, page_bytes), MADV_DONTNEED);
    own.retired = tables;
}

void heap_profile_forget(bool is_child)
{
    struct heap_tables *tables = heap_tables;
    for (uint32_t i = 0; !is_child && i < own.records_made; i++)
        tables->records[i].node = 0;
    if (tables && is_child) {
        heap_offered->interval = 0;
        heap_tables = NULL;
        own.records_made = own.unused_record = 0;
        retire(tables);
    }
    own.used_bytes = 0;
    heap_stack_forget();
}
