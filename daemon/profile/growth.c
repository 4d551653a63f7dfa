#include "profile/growth.h"

#include <math.h>

struct stack_sum {
    uint64_t gained, lost, allocated;
    double variance, allocated_variance;
};

void growth_subtract(struct sample_node *node, const struct item_sample *earlier)
{
    node->shrinkage += excess_u64(earlier->value, node->value);
    node->variance += earlier->variance;
}

static uint64_t part_of(uint64_t number, uint64_t part, uint64_t whole)
{
    return part == whole ? number : round_u64((double)number * (double)part / (double)whole);
}

static void cancel(struct sample_node *node, uint64_t gained, uint64_t lost)
{
    node->value = part_of(node->value, excess_u64(gained, lost), gained);
    node->shrinkage = part_of(node->shrinkage, excess_u64(lost, gained), lost);
    node->samples =
        node->value ? max_u64(part_of(node->samples, excess_u64(gained, lost), gained), 1) : 0;
}

void growth_settle_row(struct sample_node *row, struct sample_node *all)
{
    struct sample_node before = *row;
    cancel(row, row->value, row->shrinkage);
    all->samples -= before.samples - row->samples;
    all->value -= before.value - row->value;
}

/* A node has the variances of both ends, but a block that was there at both adds none. Only those
 * do that have been allocated in the range, and the bytes that have been freed in it. */
static double variance_share(const struct stack_sum *sum)
{
    double allocated = (double)sum->allocated;
    double freed = fmax(allocated - (double)sum->gained + (double)sum->lost, 0);
    if (!sum->allocated || sum->variance == 0)
        return sum->gained != sum->lost;
    return fmin(sum->allocated_variance * (1 + freed / allocated) / sum->variance, 1);
}

/* Gives each node of the heap's kinds the index of its stack, and any other NONE. */
static bool find_stacks(const struct samples *samples, struct samples *stacks, uint32_t *places)
{
    bool has_memory = samples_intern(stacks, (struct sample_node){.parent = NONE}, true) != NONE;
    for (uint32_t i = 0; i < samples->nodes.count && has_memory; i++) {
        struct sample_node node = samples->nodes.at[i];
        places[i] = node.kind == SAMPLE_KIND_HEAP || node.kind == SAMPLE_KIND_ALLOC ? 0 : NONE;
        if (places[i] == NONE || node.type < SAMPLE_NODE_FRAME)
            continue;
        node.parent = places[node.parent];
        node.kind = SAMPLE_KIND_HEAP;
        has_memory = (places[i] = samples_intern(stacks, node, true)) != NONE;
    }
    return has_memory;
}

static void add_to_stack(struct stack_sum *sum, const struct sample_node *node)
{
    if (node->kind == SAMPLE_KIND_ALLOC) {
        sum->allocated += node->value;
        sum->allocated_variance += (double)node->variance;
    } else {
        sum->gained += node->value;
        sum->lost += node->shrinkage;
        sum->variance += (double)node->variance;
    }
}

bool growth_settle(struct samples *samples)
{
    struct samples stacks = {0};
    uint32_t count = samples->nodes.count, *places = malloc((count + 1) * sizeof *places);
    struct stack_sum *sums = places && find_stacks(samples, &stacks, places)
                                 ? calloc(stacks.nodes.count, sizeof *sums)
                                 : NULL;
    bool has_memory = sums;
    for (uint32_t i = 0; has_memory && i < count; i++) {
        if (places[i] != NONE)
            add_to_stack(&sums[places[i]], &samples->nodes.at[i]);
    }
    for (uint32_t i = 0; has_memory && i < count; i++) {
        struct sample_node *node = &samples->nodes.at[i];
        if (node->kind != SAMPLE_KIND_HEAP)
            continue;
        const struct stack_sum *sum = &sums[places[i]];
        cancel(node, sum->gained, sum->lost);
        node->variance = round_u64(ceil((double)node->variance * variance_share(sum)));
    }
    free(sums);
    free(places);
    samples_free(&stacks);
    return has_memory;
}
