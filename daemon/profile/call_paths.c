#include "profile/call_paths.h"

uint32_t paths_add_base(struct paths *paths)
{
    struct path *base = array_add(&paths->list);
    if (!base)
        return NONE;
    base->parent = base->first_child = base->next_sibling = NONE;
    return paths->list.count - 1;
}

static uint32_t hash_of(uint32_t parent, uint32_t scope)
{
    return hash_index_hash(NULL, 0, (uint64_t)parent << 32 | scope);
}

uint32_t paths_find(const struct paths *paths, uint32_t parent, uint32_t scope)
{
    uint32_t hash = hash_of(parent, scope), step = 0, index;
    do
        index = hash_index_next(&paths->lookup, hash, &step);
    while (index != NONE &&
           (paths->list.at[index].parent != parent || paths->list.at[index].scope != scope));
    return index;
}

uint32_t paths_child(struct paths *paths, uint32_t parent, uint32_t scope)
{
    uint32_t index = paths_find(paths, parent, scope);
    if (index != NONE)
        return index;
    index = paths_add_base(paths);
    if (index == NONE || !hash_index_add(&paths->lookup, hash_of(parent, scope), index))
        return NONE;
    struct path *above = &paths->list.at[parent];
    paths->list.at[index] = (struct path){
        .parent = parent,
        .first_child = NONE,
        .next_sibling = above->first_child,
        .scope = scope,
        .depth = above->depth + 1,
        .is_untimed = above->is_untimed || scope == NAME_UNTIMED,
    };
    above->first_child = index;
    return index;
}

uint32_t paths_next(const struct paths *paths, uint32_t path)
{
    const struct path *at = paths->list.at;
    if (at[path].first_child != NONE)
        return at[path].first_child;
    while (at[path].depth && at[path].next_sibling == NONE)
        path = at[path].parent;
    return at[path].next_sibling;
}

struct stats paths_all(const struct paths *paths)
{
    struct stats all = {0};
    for (uint32_t i = 0; i < paths->list.count; i++) {
        all.total_ns += paths->list.at[i].depth ? 0 : paths->list.at[i].stats.total_ns;
        all.idle_ns += paths->list.at[i].depth ? 0 : paths->list.at[i].stats.idle_ns;
    }
    return all;
}

struct sorting {
    const struct path *at;
    paths_comparer compare;
    const void *context;
};

static int compare_indexes(const void *a, const void *b, void *context)
{
    const struct sorting *sorting = context;
    return sorting->compare(&sorting->at[*(const uint32_t *)a], &sorting->at[*(const uint32_t *)b],
                            sorting->context);
}

bool paths_sort(struct paths *paths, paths_comparer compare, const void *context)
{
    struct path *at = paths->list.at;
    uint32_t *children = malloc((paths->list.count + 1) * sizeof *children);
    if (!children)
        return false;
    for (uint32_t i = 0; i < paths->list.count; i++) {
        uint32_t count = 0;
        for (uint32_t child = at[i].first_child; child != NONE; child = at[child].next_sibling)
            children[count++] = child;
        qsort_r(children, count, sizeof *children, compare_indexes,
                &(struct sorting){at, compare, context});
        for (at[i].first_child = NONE; count--; at[i].first_child = children[count])
            at[children[count]].next_sibling = at[i].first_child;
    }
    free(children);
    return true;
}

/* `nesting` counts how often each scope is on the path that is being visited. */
static bool sum_tree(const struct paths *paths, uint32_t base, struct stats *sums,
                     uint32_t *nesting)
{
    uint32_t above[MAX_DEPTH + 1] = {0}, depth = 0;
    for (uint32_t index = base; (index = paths_next(paths, index)) != NONE;) {
        const struct path *path = &paths->list.at[index];
        struct stats share = path->stats;
        while (depth && depth >= path->depth)
            nesting[above[depth--]]--;
        above[++depth] = path->scope;
        if (nesting[path->scope]++) {
            share.total_ns = share.idle_ns = share.watched_ns = 0;
            share.pauses = (struct pauses){0};
            share.total_error = (struct uncertainty){0};
        }
        if (!stats_add(&sums[path->scope], &share))
            return false;
    }
    while (depth)
        nesting[above[depth--]]--;
    return true;
}

struct stats *paths_sum(const struct paths *paths, uint32_t scope_count)
{
    struct stats *sums = calloc(scope_count, sizeof *sums);
    uint32_t *nesting = calloc(scope_count, sizeof *nesting);
    bool is_whole = sums && nesting;
    for (uint32_t i = 0; is_whole && i < paths->list.count; i++)
        is_whole = paths->list.at[i].depth || sum_tree(paths, i, sums, nesting);
    free(nesting);
    if (is_whole)
        return sums;
    paths_free_sums(sums, scope_count);
    return NULL;
}

void paths_free_sums(struct stats *sums, uint32_t scope_count)
{
    for (uint32_t i = 0; sums && i < scope_count; i++)
        stats_free(&sums[i]);
    free(sums);
}

void paths_free(struct paths *paths)
{
    for (uint32_t i = 0; i < paths->list.count; i++)
        stats_free(&paths->list.at[i].stats);
    free(paths->list.at);
    free(paths->lookup.entries);
}
