#include "profile/sample_tree.h"

#include "core/format/limits.h"

static uint32_t hash_of(const struct sample_key *key)
{
    return hash_index_hash(key, sizeof *key, 0);
}

static uint32_t find(const struct samples *samples, const struct sample_key *key)
{
    uint32_t hash = hash_of(key), step = 0, index;
    do
        index = hash_index_next(&samples->lookup, hash, &step);
    while (index != NONE && memcmp(&samples->nodes.at[index].key, key, sizeof *key) != 0);
    return index;
}

static struct sample_node other_of(const struct samples *samples, const struct sample_node *node)
{
    bool is_thread = node->parent == NONE;
    uint32_t module = is_thread ? 0 : NAME_OTHER;
    return (struct sample_node){.key = {is_thread ? NONE : samples->nodes.at[node->parent].thread,
                                        is_thread ? SAMPLE_NODE_THREAD : SAMPLE_NODE_FRAME,
                                        node->kind, false, NAME_OTHER, module},
                                NAME_OTHER,
                                module};
}

/* One snapshot may know more of an address than another. */
static void learn(struct sample_node *node, const struct sample_node *more)
{
    if (!node->has_symbol && node->lack <= LACK_FILE && more->lack)
        node->lack = more->lack;
    if (more->has_symbol ? node->has_symbol && (node->line || !more->line)
                         : node->has_symbol || node->start || !more->start)
        return;
    node->name = more->name;
    node->line = more->line;
    node->has_symbol = more->has_symbol;
    node->start = more->start;
    node->lack = more->lack;
}

uint32_t samples_intern(struct samples *samples, struct sample_node wanted, bool may_add)
{
    if (samples->is_by_name && wanted.type >= SAMPLE_NODE_FRAME) {
        wanted.key = (struct sample_key){wanted.parent, wanted.type, wanted.kind,
                                         false,         wanted.name, wanted.detail};
        wanted.line = 0;
    }
    uint32_t index = find(samples, &wanted.key);
    if (index == NONE && !may_add) {
        wanted = other_of(samples, &wanted);
        index = find(samples, &wanted.key);
    }
    if (index != NONE) {
        learn(&samples->nodes.at[index], &wanted);
        return index;
    }
    index = wanted.thread = samples->nodes.count;
    wanted.samples = wanted.value = wanted.variance = wanted.shrinkage = 0;
    if (wanted.parent != NONE) {
        const struct sample_node *parent = &samples->nodes.at[wanted.parent];
        wanted.thread = parent->thread;
        bool is_holder = wanted.type == SAMPLE_NODE_SCOPE && wanted.key.address;
        wanted.scope = wanted.type == SAMPLE_NODE_SCOPE && !is_holder ? wanted.name : parent->scope;
        wanted.holder = is_holder ? index : parent->holder;
    }
    return array_push(&samples->nodes, wanted) &&
                   hash_index_add(&samples->lookup, hash_of(&wanted.key), index)
               ? index
               : NONE;
}

bool samples_merge_by_name(struct samples *samples)
{
    if (samples->is_by_name)
        return true;
    struct samples before = *samples;
    uint32_t index = 0;
    *samples = (struct samples){.is_by_name = true};
    /* An old node's `thread` becomes the index of its new one. */
    for (uint32_t i = 0; i < before.nodes.count && index != NONE; i++) {
        struct sample_node *node = &before.nodes.at[i];
        node->parent = node->parent == NONE ? NONE : before.nodes.at[node->parent].thread;
        if ((node->thread = index = samples_intern(samples, *node, true)) == NONE)
            continue;
        samples->nodes.at[index].samples += node->samples;
        samples->nodes.at[index].value += node->value;
    }
    samples_free(&before);
    return index != NONE;
}

struct sample_node samples_sum(const struct samples *samples, uint32_t kind)
{
    struct sample_node sum = {.key.kind = (uint8_t)kind};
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
