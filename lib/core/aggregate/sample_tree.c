#include "core/aggregate/sample_tree.h"

#include "core/shm/slab.h"

/* Shares of the segment: for whole stacks, for innermost frames, and for saying what was lost. */
enum { STACKS_PERCENT = 15, LEAVES_PERCENT = 20, LAST_PERCENT = 22 };

/* Each kind has trees of its own, so a thread's key has the kind above its id. */
#define KIND_SHIFT 32

static uint32_t *bucket_of(struct segment *segment, uint32_t parent, uint64_t key)
{
    struct header *header = segment->header;
    uint32_t bytes = (segment->mask + 8) / 256;
    if (!header->hit_buckets)
        header->hit_buckets = heap_take(segment, bytes, NEED_VITAL);
    uint64_t hash = (key ^ key >> 40 ^ (uint64_t)parent << 24) * UINT64_C(0x9e3779b97f4a7c15);
    uint32_t *buckets = segment_at(segment, header->hit_buckets);
    return header->hit_buckets ? &buckets[(hash >> 40) % (bytes / sizeof *buckets)] : NULL;
}

static struct hit *child(struct segment *segment, const struct hit *parent, uint64_t key,
                         uint32_t percent)
{
    struct header *header = segment->header;
    uint32_t parent_id = parent ? parent->id : 0, *bucket = bucket_of(segment, parent_id, key);
    struct hit *hit, *last = segment_at(segment, header->last_hit);
    for (uint32_t at = bucket ? *bucket : 0; at; at = hit->chain) {
        hit = segment_at(segment, at);
        if (hit->key == key && hit->parent == parent_id)
            return hit;
    }
    uint32_t count = header->last_hit ? last->id : 0;
    bool has_room =
        bucket && count * sizeof *hit < (uint64_t)segment->geometry.bytes * percent / 100;
    uint32_t at = has_room ? heap_take(segment, sizeof *hit, NEED_VITAL) : 0;
    if (!at)
        return NULL;
    hit = segment_at(segment, at);
    *hit = (struct hit){key, .parent = parent_id, .id = count + 1, .chain = *bucket};
    segment_note_progress(segment);
    *(count ? &last->next : &header->first_hit) = at;
    header->last_hit = *bucket = at;
    return hit;
}

static struct hit *descend(struct segment *segment, struct hit *from, const uint64_t *keys,
                           uint32_t count, uint32_t percent)
{
    for (uint32_t i = 0; i < count && from; i++)
        from = child(segment, from, keys[i], percent);
    return from;
}

void hits_add(struct segment *segment, const struct sample *sample)
{
    const uint64_t other = hit_key(HIT_FRAME, NAME_OTHER, 0), *keys = sample->keys;
    const uint64_t kind = (uint64_t)sample->kind << KIND_SHIFT;
    struct facts *facts = &segment->header->facts;
    struct hit *hit = NULL,
               *context = descend(segment, child(segment, NULL, keys[0] | kind, LEAVES_PERCENT),
                                  keys + 1, sample->first_frame - 1, LEAVES_PERCENT);
    if (context)
        hit = descend(segment, context, keys + sample->first_frame,
                      sample->key_count - sample->first_frame, STACKS_PERCENT);
    else
        context = child(segment, NULL, hit_key(HIT_THREAD, NAME_OTHER, kind), LAST_PERCENT);
    *(context ? &facts->samples : &facts->samples_lost) += sample->count;
    if (!context)
        return;
    if (!hit) {
        const uint64_t leaf[] = {other, keys[sample->key_count - 1]};
        facts->folded_paths++;
        hit = descend(segment, context, leaf, COUNT_OF(leaf), LEAVES_PERCENT);
    }
    hit = hit ? hit : child(segment, context, other, LAST_PERCENT);
    hit = hit ? hit : context;
    hit->samples += sample->count;
    hit->value += sample->value;
}

struct item_hit hit_item(const struct segment *segment, const struct hit *hit)
{
    uint64_t detail = hit->key & HIT_DETAIL_MASK, kind = hit->parent ? 0 : detail >> KIND_SHIFT;
    return (struct item_hit){hit->parent,
                             hit->key >> 60,
                             hit->key >> 40 & (WORD_NAME_LIMIT - 1),
                             detail - (kind << KIND_SHIFT),
                             hit->samples,
                             .kind = kind,
                             segment->header->version > 1 ? hit->value : 0};
}
