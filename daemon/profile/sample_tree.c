#include "profile/sample_tree.h"

#include "core/format/items.h"
#include "core/format/limits.h"

#define KEY_BYTES offsetof(struct sample_node, thread)

static uint32_t find(const struct samples *samples, const struct sample_node *wanted)
{
    uint32_t hash = hash_index_hash(wanted, KEY_BYTES, 0), step = 0, index;
    do
        index = hash_index_next(&samples->lookup, hash, &step);
    while (index != NONE && memcmp(&samples->nodes.at[index], wanted, KEY_BYTES) != 0);
    return index;
}

uint32_t samples_intern(struct samples *samples, struct sample_node wanted, bool may_add)
{
    uint32_t index = find(samples, &wanted);
    if (index == NONE && !may_add) {
        wanted = wanted.parent == NONE
                     ? (struct sample_node){NONE, SAMPLE_NODE_THREAD, NAME_OTHER, 0, wanted.kind}
                     : (struct sample_node){samples->nodes.at[wanted.parent].thread,
                                            SAMPLE_NODE_FRAME, NAME_OTHER, NAME_OTHER, wanted.kind};
        index = find(samples, &wanted);
    }
    if (index != NONE)
        return index;
    index = wanted.thread = samples->nodes.count;
    if (wanted.parent != NONE) {
        const struct sample_node *parent = &samples->nodes.at[wanted.parent];
        wanted.thread = parent->thread;
        wanted.scope = wanted.type == SAMPLE_NODE_SCOPE ? wanted.name : parent->scope;
        wanted.depth = parent->depth + 1;
    }
    if (!array_add(&samples->nodes))
        return NONE;
    samples->nodes.at[index] = wanted;
    return hash_index_add(&samples->lookup, hash_index_hash(&wanted, KEY_BYTES, 0), index) ? index
                                                                                           : NONE;
}

struct sample_node samples_sum(const struct samples *samples, uint32_t kind)
{
    struct sample_node sum = {.kind = kind};
    for (uint32_t i = 0; i < samples->nodes.count; i++) {
        const struct sample_node *node = &samples->nodes.at[i];
        sum.samples += node->kind == kind ? node->samples : 0;
        sum.value += node->kind == kind ? node->value : 0;
    }
    return sum;
}

void samples_free(struct samples *samples)
{
    free(samples->nodes.at);
    free(samples->lookup.entries);
}
