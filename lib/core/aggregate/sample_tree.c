#include "core/aggregate/sample_tree.h"

#include "core/format/sample_kind.h"
#include "core/shm/slab.h"

/* Shares of the segment: for exact stacks that could be coarse, for whole stacks, for innermost
 * frames, and for saying what was lost. */
enum { EXACT_PERCENT = 8, STACKS_PERCENT = 15, LEAVES_PERCENT = 20, LAST_PERCENT = 22 };

/* Each kind has trees of its own, so a thread's key has the kind above its id. */
#define KIND_SHIFT 32

static uint32_t *bucket_of(struct segment *segment, uint32_t parent, uint64_t key)
{
    struct header *header = segment->header;
    uint32_t bytes = (segment->mask + 8) / 256;
    if (!header->sample_buckets)
        header->sample_buckets = slab_take(segment, bytes, NEED_VITAL);
    uint64_t hash = (key ^ key >> 40 ^ (uint64_t)parent << 24) * UINT64_C(0x9e3779b97f4a7c15);
    uint32_t *buckets = segment_at(segment, header->sample_buckets);
    return header->sample_buckets ? &buckets[(hash >> 40) % (bytes / sizeof *buckets)] : NULL;
}

static struct sample_tree_node *child(struct segment *segment,
                                      const struct sample_tree_node *parent, uint64_t key,
                                      uint32_t percent)
{
    struct header *header = segment->header;
    uint32_t parent_at = parent ? segment_offset(segment, parent) : 0,
             *bucket = bucket_of(segment, parent_at, key);
    struct sample_tree_node *node, *last = segment_at(segment, header->last_sample);
    for (uint32_t at = bucket ? *bucket : 0; at; at = node->chain) {
        node = segment_at(segment, at);
        if (node->key == key && node->parent == parent_at)
            return node;
    }
    uint32_t count = header->last_sample ? last->id : 0;
    bool has_room =
        bucket && count * sizeof *node < (uint64_t)segment->geometry.bytes * percent / 100;
    uint32_t at = has_room ? slab_take(segment, sizeof *node, NEED_VITAL) : 0;
    if (!at)
        return NULL;
    node = segment_at(segment, at);
    *node = (struct sample_tree_node){key, .parent = parent_at, .id = count + 1, .chain = *bucket};
    header->sample_bytes += sizeof *node;
    segment_note_progress(segment);
    *(count ? &last->next : &header->first_sample) = at;
    header->last_sample = *bucket = at;
    return node;
}

static struct sample_tree_node *descend(struct segment *segment, struct sample_tree_node *from,
                                        const uint64_t *keys, uint32_t count, uint32_t percent)
{
    for (uint32_t i = 0; i < count && from; i++)
        from = child(segment, from, keys[i], percent);
    return from;
}

uint32_t sample_tree_add(struct segment *segment, const struct sample *sample)
{
    const uint64_t other = sample_key(SAMPLE_NODE_FRAME, NAME_OTHER, 0), *keys = sample->keys;
    const uint64_t kind = (uint64_t)sample->kind << KIND_SHIFT;
    struct process_info *info = &segment->header->info;
    struct sample_tree_node *node = NULL,
                            *context = descend(segment,
                                               child(segment, NULL, keys[0] | kind, LEAVES_PERCENT),
                                               keys + 1, sample->first_frame - 1, LEAVES_PERCENT);
    if (context)
        node = descend(segment, context, keys + sample->first_frame,
                       sample->key_count - sample->first_frame,
                       sample->coarse_count ? EXACT_PERCENT : STACKS_PERCENT);
    else
        context =
            child(segment, NULL, sample_key(SAMPLE_NODE_THREAD, NAME_OTHER, kind), LAST_PERCENT);
    if (!context) {
        info->samples_lost += sample->kind == SAMPLE_KIND_CPU ? sample->count : 1;
        return 0;
    }
    info->samples += sample->kind == SAMPLE_KIND_CPU ? sample->count : 0;
    if (!node && sample->coarse_count)
        node =
            descend(segment, context, sample->coarse_frames, sample->coarse_count, STACKS_PERCENT);
    if (!node) {
        const uint64_t leaf[] = {other, sample->coarse_count
                                            ? sample->coarse_frames[sample->coarse_count - 1]
                                            : keys[sample->key_count - 1]};
        info->folded_paths++;
        node = descend(segment, context, leaf, COUNT_OF(leaf), LEAVES_PERCENT);
    }
    node = node ? node : child(segment, context, other, LAST_PERCENT);
    node = node ? node : context;
    sample_tree_change(segment, segment_offset(segment, node), sample, 1);
    return segment_offset(segment, node);
}

void sample_tree_change(struct segment *segment, uint32_t at, const struct sample *sample, int sign)
{
    struct sample_tree_node *node = segment_at(segment, at);
    node->samples += (uint64_t)sign * sample->count;
    node->value += (uint64_t)sign * sample->value;
    node->variance += (uint64_t)sign * sample->variance;
}

struct item_sample sample_tree_item(const struct segment *segment,
                                    const struct sample_tree_node *node)
{
    const struct sample_tree_node *parent = segment_at(segment, node->parent);
    struct item_sample item = sample_key_item(node->key);
    item.parent = node->parent ? parent->id : 0;
    item.samples = node->samples;
    item.value = node->value;
    item.variance = node->variance;
    if (!node->parent) {
        item.kind = (node->key & SAMPLE_DETAIL_MASK) >> KIND_SHIFT;
        /* Only scopes tell a wait for work from one within it. */
        if (item.kind == SAMPLE_KIND_IDLE && !load_relaxed(&segment->header->slot_count))
            item.kind = SAMPLE_KIND_WAIT;
        item.detail = (uint32_t)node->key;
        item.is_coarse = false;
    }
    return item;
}
