#include "core/report/classic_sums.h"

static uint32_t name_of(const struct classic_sums *flat, const struct item_node *node)
{
    return node->name < flat->name_count ? (uint32_t)node->name : NAME_OTHER;
}

static void add_counts(struct classic_sums *flat, const struct item_node *node)
{
    struct classic_sum *sum = &flat->sums[name_of(flat, node)];
    if (node->depth == 1)
        flat->is_untimed = node->name == NAME_UNTIMED;
    sum->calls += excess_u64(node->calls, node->weights.untimed) + node->open;
    sum->untimed += flat->is_untimed ? node->calls : 0;
    sum->weighted += node->weights.untimed;
    sum->shares += node->weights.share;
}

int classic_add_counts(void *context, const struct item *item)
{
    struct classic_sums *flat = context;
    if (item->type == ITEM_NODE)
        add_counts(flat, &item->node);
    else if (item->type == ITEM_NAME && item->name.id < flat->name_count &&
             item->name.kind < NAME_ADDRESS)
        flat->sums[item->name.id].number = (uint32_t)item->name.number;
    else if (item->type == ITEM_NAME && item->name.id < flat->name_count)
        flat->sums[item->name.id].is_span = item->name.kind == NAME_SPAN;
    return 0;
}

static void add_times(struct classic_sums *flat, const struct item_node *node)
{
    while (flat->depth >= node->depth)
        flat->sums[flat->path[flat->depth--]].nesting--;
    uint32_t name = name_of(flat, node);
    struct classic_sum *sum = &flat->sums[name];
    double remainder = (double)sum->untimed - (double)sum->weighted;
    double more_ns = sum->shares >= 1 ? remainder * node->weights.share_ns / sum->shares : 0;
    const struct weights *weights = &node->weights;
    double variance = weights->share_ns2 -
                      (sum->shares >= 1 ? weights->share_ns * weights->share_ns / sum->shares : 0);
    more_ns += weights_blend_ticks(weights, weights->untimed, flat->tick_ns, &variance);
    uint64_t total_ns = shift_u64(node->timed_ns + node->partial_ns, more_ns);
    uint64_t own_ns = sum->is_span ? 0 : total_ns;

    if (flat->depth)
        flat->sums[flat->path[flat->depth]].self_ns -= (int64_t)total_ns;
    else
        flat->clock_ns += own_ns;
    sum->self_ns += (int64_t)own_ns;
    if (sum->nesting++ == 0)
        sum->total_ns += total_ns;
    flat->path[++flat->depth] = name;
}

int classic_add_times(void *context, const struct item *item)
{
    struct classic_sums *flat = context;
    if (item->type == ITEM_NODE)
        add_times(flat, &item->node);
    else if (item->type == ITEM_PROCESS)
        flat->tick_ns = item->info->tick_ns;
    else if (item->type == ITEM_THREAD)
        flat->clock_ns += item->thread.overhead_ns;
    return 0;
}

uint64_t classic_unassigned(const struct classic_sum *sum)
{
    return sum->shares >= 1 ? 0 : excess_u64(sum->untimed, sum->weighted);
}
