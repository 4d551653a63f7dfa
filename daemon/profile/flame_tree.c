#include "profile/flame_tree.h"

#include <inttypes.h>
#include <stdio.h>

static uint32_t child_of(struct paths *stacks, uint32_t parent, uint32_t scope)
{
    if (parent == NONE || scope == NONE)
        return NONE;
    return stacks->list.at[parent].depth < MAX_DEPTH ? paths_child(stacks, parent, scope) : parent;
}

static int add_tree(struct paths *stacks, const struct profile *profile, const struct paths *from,
                    uint32_t base, uint32_t under, bool has_idle)
{
    uint32_t above[MAX_DEPTH + 1] = {under};
    for (uint32_t index = base; under != NONE && (index = paths_next(from, index)) != NONE;) {
        const struct path *path = &from->list.at[index];
        const struct name_entry *scope = &profile->names.list.at[path->scope];
        bool counts = scope->kind != NAME_SPAN && (has_idle || scope->kind != NAME_IDLE);
        above[path->depth] = above[path->depth - 1];
        if (!counts && path->first_child == NONE)
            continue;
        uint32_t at = above[path->depth] = child_of(stacks, above[path->depth - 1], scope->plain);
        if (at == NONE)
            return -ENOMEM;
        stacks->list.at[at].stats.self_ns += counts ? path->stats.self_ns : 0;
        stacks->list.at[at].stats.calls += counts ? path->stats.calls : 0;
        if (counts)
            uncertainty_add(&stacks->list.at[at].stats.total_error, path->stats.total_error, 1);
    }
    return under == NONE ? -ENOMEM : 0;
}

static uint32_t name_thread(struct profile *profile, const char *name, uint64_t tid)
{
    char text[NAME_MAX_BYTES + 32];
    snprintf(text, sizeof text, tid ? "%s %" PRIu64 : "%s", name, tid);
    return name_table_intern(&profile->names, &(struct name_entry){text, strlen(text)}, true);
}

static int add_threads(struct paths *stacks, struct profile *profile,
                       struct flame_tree_choice choice)
{
    int error = 0;
    for (uint32_t i = 0; i < profile->threads.count && !error; i++) {
        struct thread *thread = &profile->threads.at[i];
        if (profile->by_thread.list.at[thread->base].first_child == NONE)
            continue;
        uint32_t scope =
            name_thread(profile, thread->is.kind == THREAD_SHARED ? "(any thread)" : thread->name,
                        choice.has_ids && thread->is.kind == THREAD_LIVE ? thread->is.tid : 0);
        error = add_tree(stacks, profile, &profile->by_thread, thread->base,
                         child_of(stacks, 0, scope), choice.idle);
    }
    return error;
}

static uint32_t name_with_line(struct profile *profile, const struct sample_node *node)
{
    const struct name_entry *name = &profile->names.list.at[node->name];
    return name_table_intern(&profile->names,
                             &(struct name_entry){name->text, name->length, .number = node->line},
                             true);
}

/* NAME_NONE if the node has no level of its own. A wait stands under its scopes and its holder,
 * since the same few functions do all the waiting. */
static uint32_t level_of(struct profile *profile, const struct sample_node *node,
                         struct flame_tree_choice choice)
{
    if (node->is_remainder && choice.threads)
        return NAME_NONE;
    if (node->type == SAMPLE_NODE_THREAD && choice.threads && choice.has_ids)
        return name_thread(profile, profile->names.list.at[node->name].text, node->detail);
    if (node->type == SAMPLE_NODE_THREAD)
        return choice.threads ? node->name : NAME_NONE;
    if (node->type >= SAMPLE_NODE_FRAME && samples_is_repeat(&profile->samples, node))
        return NAME_NONE;
    if (node->type >= SAMPLE_NODE_FRAME)
        return choice.has_lines && node->line ? name_with_line(profile, node) : node->name;
    if (node->kind == SAMPLE_KIND_CPU)
        return NAME_NONE;
    if (!node->key.address)
        return profile->names.list.at[node->name].plain;
    char text[NAME_MAX_BYTES + 16];
    snprintf(text, sizeof text, "held by %s", profile->names.list.at[node->name].text);
    return name_table_intern(&profile->names, &(struct name_entry){text, strlen(text)}, true);
}

static int add_samples(struct paths *stacks, struct profile *profile,
                       struct flame_tree_choice choice)
{
    const struct samples *samples = &profile->samples;
    uint32_t *places = malloc((samples->nodes.count + 1) * sizeof *places), at = 0;
    for (uint32_t i = 0; places && i < samples->nodes.count && at != NONE; i++) {
        const struct sample_node *node = &samples->nodes.at[i];
        if (node->kind != choice.sample_kind)
            continue;
        bool is_frame = node->type >= SAMPLE_NODE_FRAME;
        at = node->parent == NONE ? 0 : places[node->parent];
        uint32_t level = level_of(profile, node, choice);
        at = level == NAME_NONE ? at : child_of(stacks, at, level);
        places[i] = at;
        if (node->samples && !is_frame)
            at = child_of(stacks, at, NAME_OTHER);
        if (at == NONE)
            break;
        stacks->list.at[at].stats.self_ns += choice.has_counts ? node->value : samples_weight(node);
        stacks->list.at[at].stats.calls += choice.has_counts ? node->samples : 0;
    }
    int error = places && at != NONE ? 0 : -ENOMEM;
    free(places);
    return error;
}

int flame_tree_make(struct paths *stacks, struct profile *profile, struct flame_tree_choice choice)
{
    *stacks = (struct paths){0};
    int error = paths_add_base(stacks) == NONE ? -ENOMEM
                : choice.samples               ? add_samples(stacks, profile, choice)
                : choice.threads               ? add_threads(stacks, profile, choice)
                                 : add_tree(stacks, profile, &profile->merged, 0, 0, choice.idle);
    struct path *at = stacks->list.at;
    for (uint32_t i = 1; i < stacks->list.count; i++)
        at[i].is_hidden = !at[i].stats.self_ns && !at[i].stats.calls;
    for (uint32_t i = stacks->list.count; !error && i-- > 0;) {
        at[i].stats.total_ns += at[i].stats.self_ns;
        if (!i)
            break;
        at[at[i].parent].stats.total_ns += at[i].stats.total_ns;
        at[at[i].parent].is_hidden &= at[i].is_hidden;
    }
    return error;
}

/* A parent never comes after its child. */
static int compare_totals(const void *first, const void *second, void *context)
{
    const struct path *at = context;
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    int order = compare_u64(at[b].stats.total_ns, at[a].stats.total_ns);
    return order ? order : compare_u64(a, b);
}

int flame_tree_fold(struct paths *stacks, struct flame_tree_choice choice,
                    const struct name_table *scopes, uint64_t most, uint64_t most_bytes)
{
    if (most >= stacks->list.count && most_bytes == UINT64_MAX)
        return 0;
    uint32_t other = paths_child(stacks, 0, NAME_OTHER), count = 0;
    uint32_t *order = other == NONE ? NULL : malloc(stacks->list.count * sizeof *order);
    struct path *at = stacks->list.at;
    if (!order)
        return -ENOMEM;
    for (uint32_t i = 1; i < stacks->list.count; i++) {
        if (!at[i].is_hidden && i != other)
            order[count++] = i;
    }
    qsort_r(order, count, sizeof *order, compare_totals, at);
    uint32_t kept = 0;
    for (uint64_t bytes = 0; kept < count && kept + 1 < most; kept++) {
        bytes += 64 + 3 * at[order[kept]].depth + scopes->list.at[at[order[kept]].scope].length;
        if (bytes > most_bytes)
            break;
    }
    for (uint32_t i = count; i-- > kept;) {
        struct path *path = &at[order[i]];
        struct stats *heir = &at[path->depth > 1 ? path->parent : other].stats;
        heir->self_ns += path->stats.self_ns;
        heir->calls += choice.samples ? path->stats.calls : 0;
        at[other].stats.total_ns += path->depth > 1 ? 0 : path->stats.total_ns;
        path->is_hidden = true;
    }
    at[other].is_hidden = !at[other].stats.total_ns && !at[other].stats.calls;
    free(order);
    return 0;
}

uint32_t flame_tree_next(const struct paths *stacks, uint32_t path)
{
    do
        path = paths_next(stacks, path);
    while (path != NONE && stacks->list.at[path].is_hidden);
    return path;
}
