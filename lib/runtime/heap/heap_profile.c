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

static struct {
    uint64_t began_ns, cost_ns; /* of the stretch that is being measured */
    uint64_t affordable;        /* the least interval that the budget pays for */
    uint64_t used_bytes;        /* that the blocks in the table stand for */
    double count_left_over;
    struct heap_tables *retired;
} own;

struct weight {
    uint64_t bytes, count;
};

/* A block is sampled with a chance of 1 - e^-x. Each halving of x is undone by a squaring. */
static struct weight weight_of(uint64_t bytes, uint64_t interval)
{
    double x = min_double((double)max_u64(bytes, 1) / (double)interval, 32) / 1024;
    double chance = x * (1 - x / 2 * (1 - x / 3));
    for (int i = 0; i < 10; i++)
        chance *= 2 - chance;
    uint64_t count = (uint64_t)(own.count_left_over += 1 / chance);
    own.count_left_over -= (double)count;
    return (struct weight){round_u64((double)bytes / chance), min_u64(count, UINT32_MAX)};
}

static void take_out(struct segment *segment, struct heap_tables *tables, uint32_t index)
{
    const struct sampled_block *block = &tables->blocks[index];
    if (block->node) {
        sample_tree_remove(segment, (uint32_t)block->node << 1, block->interval, block->bytes);
        own.used_bytes -= block->bytes;
    }
    store_release(&tables->addresses[index], BLOCK_EMPTY); /* order(block) */
}

/* `index` is that of the block, or UINT32_MAX. */
static void add(struct segment *segment, struct sample sample, struct weight weight, uint32_t index)
{
    struct heap_tables *tables = heap_tables;
    segment->header->info.heap_samples++;
    sample.kind = SAMPLE_KIND_ALLOC;
    sample.count = weight.count;
    sample.value = weight.bytes;
    sample_tree_add(segment, &sample);
    if (index == UINT32_MAX) {
        segment->header->info.heap_untracked_bytes += weight.bytes;
        return;
    }
    heap_tables_end_wait(tables, index);
    bool is_freed = load_relaxed(&tables->addresses[index]) == BLOCK_FREED;
    sample.kind = SAMPLE_KIND_HEAP;
    uint32_t node = is_freed ? 0 : sample_tree_add(segment, &sample);
    tables->blocks[index] = (struct sampled_block){weight.bytes, (uint32_t)weight.count,
                                                   node >> 1 & 0x3fffffff, BLOCK_COUNTED};
    own.used_bytes += node ? weight.bytes : 0;
    if (is_freed)
        take_out(segment, tables, index);
}

static void add_bare(struct segment *segment, struct weight weight, uint32_t index)
{
    const uint64_t keys[] = {sample_key(SAMPLE_NODE_THREAD, NAME_OTHER, 0),
                             sample_key(SAMPLE_NODE_FRAME, NAME_OTHER, 0)};
    segment->header->info.heap_stackless_bytes += weight.bytes;
    add(segment, (struct sample){.keys = keys, 1, COUNT_OF(keys)}, weight, index);
}

static void take_draft(struct segment *segment, struct sampler *sampler,
                       const struct heap_draft *draft)
{
    struct heap_stack stack;
    struct weight weight = weight_of(draft->bytes, draft->interval);
    if (sampler)
        add(segment, heap_stack_of(sampler, draft, &stack), weight, draft->block);
    else
        add_bare(segment, weight, draft->block);
}

static void take_bucket(struct segment *segment, struct heap_tables *tables, uint32_t bucket)
{
    for (uint32_t at = bucket * BUCKET_BLOCKS; at < (bucket + 1) * BUCKET_BLOCKS; at++) {
        uintptr_t address = load_acquire(&tables->addresses[at]); /* order(block) */
        const struct sampled_block *block = &tables->blocks[at];
        if (address >= BLOCK_FREED && block->state == BLOCK_BARE)
            add_bare(segment, weight_of(block->bytes, block->interval), at);
        else if (address == BLOCK_FREED && block->state == BLOCK_COUNTED)
            take_out(segment, tables, at);
    }
}

void heap_profile_take(struct segment *segment)
{
    struct heap_tables *tables = heap_tables;
    struct sampler *sampler = NULL;
    uint64_t taken = 0, cpu_ns = 0;
    if (!tables)
        return;
    for (uint32_t i = 0; i < tables->draft_count; i++) {
        uint8_t state = load_acquire(&tables->draft_states[i]); /* order(draft) */
        if (state != DRAFT_READY &&
            (state != DRAFT_MARKED ||
             clock_ns(CLOCK_MONOTONIC) < tables->drafts[i].ns + MARK_PATIENCE_NS))
            continue;
        if (!taken++) {
            cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
            sampler = heap_stack_prepare(own_sampler_for_looks(segment, true));
        }
        take_draft(segment, sampler, &tables->drafts[i]);
        store_release(&tables->draft_states[i], DRAFT_FREE); /* order(draft) */
    }
    for (uint32_t word = 0; word <= tables->bucket_mask / 64; word++) {
        uint64_t bits = load_relaxed(&tables->changed[word])
                            ? exchange_seq_cst(&tables->changed[word], 0)
                            : 0; /* order(changed) */
        for (; bits; bits &= bits - 1)
            take_bucket(segment, tables, word * 64 + (uint32_t)__builtin_ctzll(bits));
    }
    if (load_relaxed(&tables->unplaced_bytes))
        add_bare(segment, (struct weight){exchange_seq_cst(&tables->unplaced_bytes, 0), 1},
                 UINT32_MAX);
    own.cost_ns += taken ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns + taken * CAPTURE_NS : 0;
}

static void on_mark(struct segment *segment, const struct slot *slot, uint32_t mark)
{
    struct heap_tables *tables = heap_tables;
    uint32_t index = mark % MOST_DRAFTS;
    if (!tables || load_acquire(&tables->draft_states[index]) != DRAFT_MARKED || /* order(draft) */
        tables->drafts[index].serial * MOST_DRAFTS + index != mark)
        return;
    struct heap_draft *draft = &tables->drafts[index];
    draft->scope_count = (uint32_t)min_u64(slot_depth(slot), MAX_DEPTH);
    for (uint32_t i = 0; i < draft->scope_count; i++)
        draft->scopes[i] = word_name(slot_frames(segment, slot)[i + 1].word);
    store_relaxed(&tables->draft_states[index], DRAFT_READY);
}

static void make_tables(struct segment *segment)
{
    const size_t bucket_bytes =
        BUCKET_BLOCKS * (sizeof(uintptr_t) + sizeof(struct sampled_block) + sizeof(uint32_t));
    uint32_t buckets = UINT32_C(1) << (31 - __builtin_clz((uint32_t)(segment->geometry.bytes /
                                                                     BLOCKS_PART / bucket_bytes)));
    uint32_t drafts = (uint32_t)min_u64(
        segment->geometry.bytes / DRAFTS_PART / sizeof(struct heap_draft) + 1, MOST_DRAFTS);
    size_t bytes = sizeof(struct heap_tables) + buckets * (bucket_bytes + 1) +
                   drafts * sizeof(struct heap_draft);
    struct heap_tables *tables =
        target_charge(&(struct target){.segment = segment}, bytes) ? pages_map(bytes) : NULL;
    if (!tables)
        return;
    *tables = (struct heap_tables){buckets - 1, drafts, (uintptr_t *)(tables + 1), .bytes = bytes};
    tables->blocks = (struct sampled_block *)(tables->addresses + (size_t)buckets * BUCKET_BLOCKS);
    tables->waiting_kib = (uint32_t *)(tables->blocks + (size_t)buckets * BUCKET_BLOCKS);
    tables->drafts = (struct heap_draft *)(tables->waiting_kib + (size_t)buckets * BUCKET_BLOCKS);
    tables->changed = (uint64_t *)(tables->drafts + drafts);
    tables->is_idle = true;
    store_release(&heap_tables, tables); /* order(tables): release, so they have been laid out */
}

/* The cost goes with the number of samples, so each stretch corrects the interval of the last. */
static void follow_budget(const struct process_info *info, uint64_t now_ns)
{
    double share = (double)max_u64(settings.budget_ppm / BUDGET_PART, LEAST_PPM) / BUDGET_ALL_PPM;
    double load = (double)own.cost_ns / (share * (double)(now_ns - own.began_ns));
    own.affordable =
        settings.budget_ppm >= BUDGET_ALL_PPM
            ? 0
            : round_u64((double)info->heap_interval * (0.75 + min_double(load, 8) / 4));
    own.began_ns = now_ns;
    own.cost_ns = 0;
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
    if (own.cost_ns || now_ns >= own.began_ns + REVIEW_NS)
        store_relaxed(&heap_tables->is_idle, !own.cost_ns && own.affordable <= settings.heap_bytes);
    if (now_ns >= own.began_ns + REVIEW_NS)
        follow_budget(info, now_ns);
    uint32_t capacity = (heap_tables->bucket_mask + 1) * BUCKET_BLOCKS;
    uint64_t least = max_u64(own.used_bytes / (capacity / FILLING_PART), own.affordable);
    uint64_t interval = min_u64(max_u64(settings.heap_bytes, least), HEAP_MOST_INTERVAL);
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
    for (uint32_t i = 0; tables && !is_child && i < (tables->bucket_mask + 1) * BUCKET_BLOCKS;
         i++) {
        if (load_acquire(&tables->addresses[i]) >= BLOCK_FREED) /* order(block) */
            tables->blocks[i].node = 0;
    }
    if (tables && is_child) {
        heap_offered->interval = 0;
        heap_tables = NULL;
        retire(tables);
    }
    own.used_bytes = 0;
    heap_stack_forget();
}
