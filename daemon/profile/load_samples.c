/* Adds the samples of a snapshot to the profile, or subtracts them. */
#include "profile/growth.h"
#include "profile/load.h"

/* A heap's stack ends at the caller of the allocator, also where no hook stands before this one. */
static bool is_operator_new(const struct profile *profile, const struct sample_node *node)
{
    if (node->kind != SAMPLE_KIND_ALLOC && node->kind != SAMPLE_KIND_HEAP)
        return false;
    const char *name = node->has_symbol ? profile->names.list.at[node->name].text : "";
    return strncmp(name, "operator new", strlen("operator new")) == 0;
}

int load_add_sample(struct load *load, const struct item_sample *sample)
{
    struct profile *profile = load->profile;
    struct sample_node node = {
        .key = {sample->parent ? load->sample_nodes.at[sample->parent - 1] : NONE,
                (uint8_t)sample->type, (uint8_t)sample->kind}};
    node.key.name = node.name = load_scope_of(load, sample->name);
    if (sample->parent)
        node.kind = profile->samples.nodes.at[node.parent].kind;
    if (sample->type == SAMPLE_NODE_THREAD) {
        node.process = profile->processes.count - 1;
        /* Threads that have no id would otherwise merge across services. */
        node.key.module =
            node.kind == SAMPLE_KIND_FUNCTIONS || sample_kind_is_level(node.kind) || !sample->detail
                ? load->process
                : 0;
        node.key.address = node.detail =
            profile->folding == FOLD_ENDED || profile->folding == FOLD_ALL
                ? 0
                : (uint32_t)sample->detail & INT32_MAX;
    } else if (sample->type >= SAMPLE_NODE_FRAME) {
        load_describe_frame(load, sample, &node);
    } else if (sample->detail) {
        node.key.address =
            profile->folding == FOLD_ENDED || profile->folding == FOLD_ALL ? 1 : sample->detail;
    }
    bool may_add =
        profile->folding != FOLD_ENDED || profile->samples.nodes.count < FOLDED_SAMPLE_NODES;
    uint32_t index = node.name == NONE || node.detail == NONE ? NONE
                     : is_operator_new(profile, &node)
                         ? node.parent
                         : samples_intern(&profile->samples, node, may_add);
    if (index == NONE || !array_push(&load->sample_nodes, index))
        return -ENOMEM;
    if (sample_kind_is_level(node.kind) && profile->folding == FOLD_ENDED)
        return 0;
    struct sample_node *sum = &profile->samples.nodes.at[index];
    uint64_t value = sample->value || node.kind ? sample->value : sample->samples * load->sample_ns;
    if (!load->subtracts) {
        sum->variance += sample->variance;
        sum->shrinkage += sample->shrinkage;
    } else if (!sample_kind_is_level(node.kind)) {
        sum->variance = excess_u64(sum->variance, sample->variance);
    } else if (load->process != NONE) {
        growth_subtract(sum, sample);
    }
    sum->samples = load->subtracts ? excess_u64(sum->samples, sample->samples)
                                   : sum->samples + sample->samples;
    sum->value = load->subtracts ? excess_u64(sum->value, value) : sum->value + value;
    /* A wait grows with no new look, and a stack's blocks may become fewer and larger. */
    if (load->subtracts && node.kind != SAMPLE_KIND_CPU)
        sum->samples = sum->value ? max_u64(sum->samples, 1) : 0;
    return 0;
}
