#include "export/page_tables.h"

#include "views/sample_side.h"

#include <stdio.h>

#define MOST_PATHS 200000

static int compare_names(const struct path *a, const struct path *b, const void *scopes)
{
    return name_table_compare(scopes, a->scope, b->scope);
}

static void put_paths(struct json *json, const char *key, const struct paths *stacks)
{
    json_open(json, key, '[');
    for (uint32_t index = 0; (index = flame_tree_next(stacks, index)) != NONE;) {
        const struct path *path = &stacks->list.at[index];
        const uint64_t numbers[] = {path->depth, path->scope, path->stats.total_ns,
                                    path->stats.self_ns, path->stats.calls};
        for (size_t i = 0; i < COUNT_OF(numbers) && path->stats.total_ns; i++)
            json_number(json, NULL, numbers[i]);
    }
    json_close(json, ']');
}

static void put_errors(struct json *json, const char *key, const struct paths *stacks)
{
    json_open(json, key, '[');
    for (uint32_t index = 0, place = 0; (index = flame_tree_next(stacks, index)) != NONE;) {
        const struct stats *stats = &stacks->list.at[index].stats;
        place += stats->total_ns != 0;
        if (!stats->total_ns || !uncertainty_exists(stats->total_error))
            continue;
        json_number(json, NULL, place);
        json_number(json, NULL, max_u64(uncertainty_ns(stats->total_error), 1));
    }
    json_close(json, ']');
}

int page_put_flame(struct json *json, const char *key, struct profile *profile,
                   struct flame_tree_choice choice)
{
    struct paths stacks;
    char errors[96], folded[96];
    snprintf(errors, sizeof errors, "%s_errors", key);
    snprintf(folded, sizeof folded, "%s_folded", key);
    int error = flame_tree_make(&stacks, profile, choice);
    json_number(json, folded, excess_u64(stacks.list.count, MOST_PATHS));
    error =
        error ? error : flame_tree_fold(&stacks, choice, &profile->names, MOST_PATHS, UINT64_MAX);
    error = error || paths_sort(&stacks, compare_names, &profile->names) ? error : -ENOMEM;
    if (!error) {
        put_paths(json, key, &stacks);
        put_errors(json, errors, &stacks);
    }
    paths_free(&stacks);
    return error;
}

int page_put_scope_rows(struct json *json, const char *key, const struct profile *profile)
{
    static const enum column columns[] = {COLUMN_CALLS, COLUMN_UNTIMED, COLUMN_OPEN,
                                          COLUMN_TOTAL, COLUMN_SELF,    COLUMN_MEAN,
                                          COLUMN_P50,   COLUMN_P99,     COLUMN_MAX};
    struct stats *sums = paths_sum(&profile->merged, profile->names.list.count);
    json_open(json, key, '[');
    for (uint32_t scope = NAME_OTHER; sums && scope < profile->names.list.count; scope++) {
        const struct stats *sum = &sums[scope];
        if ((!sum->calls && !sum->open && !sum->total_ns) || scope == NAME_UNTIMED)
            continue;
        json_number(json, NULL, scope);
        json_string(json, NULL, name_table_kind(&profile->names, scope));
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            json_number_or_null(json, NULL, column_value(sum, columns[i]),
                                column_exists(sum, columns[i]));
        json_number(json, NULL, uncertainty_ns(sum->total_error));
        json_number(json, NULL, uncertainty_ns(sum->self_error));
        json_number(json, NULL, round_u64(sum->calls_error));
        json_number(json, NULL, sum->calls_at_least);
    }
    json_close(json, ']');
    paths_free_sums(sums, profile->names.list.count);
    return sums ? 0 : -ENOMEM;
}

struct sample_row {
    uint32_t sides[9];
    uint64_t samples, weight;
};

struct sample_rows {
    ARRAY(struct sample_row) list;
    struct hash_index lookup;
};

static bool add_sample(struct sample_rows *rows, struct profile *profile,
                       const struct sample_node *node)
{
    struct sample_row row = {{0}};
    uint32_t *sides = row.sides, unused, step = 0, at;
    sides[0] = sample_side(profile, node, DIMENSION_FUNCTION, &sides[1]);
    if (node->samples) {
        sides[2] = sample_side(profile, node, DIMENSION_LINE, &sides[3]);
        sides[4] = sample_side(profile, node, DIMENSION_THREAD, &sides[5]);
        sides[6] = sample_side(profile, node, DIMENSION_SCOPE, &unused);
        sides[7] = sample_side(profile, node, DIMENSION_HOLDER, &sides[8]);
    }
    uint32_t hash = hash_index_hash(sides, sizeof row.sides, 0);
    while ((at = hash_index_next(&rows->lookup, hash, &step)) < rows->list.count &&
           memcmp(rows->list.at[at].sides, sides, sizeof row.sides) != 0)
        continue;
    if (at >= rows->list.count && (sides[2] == NONE || !array_push(&rows->list, row) ||
                                   !hash_index_add(&rows->lookup, hash, at = rows->list.count - 1)))
        return false;
    rows->list.at[at].samples += node->samples;
    rows->list.at[at].weight += samples_weight(node);
    return true;
}

int page_put_sample_rows(struct json *json, const char *key, struct profile *profile, uint32_t kind)
{
    struct sample_rows rows = {{0}};
    bool has_memory = true;
    for (uint32_t i = 0; i < profile->samples.nodes.count && has_memory; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        if (node->kind == kind && (node->samples || node->type >= SAMPLE_NODE_FRAME))
            has_memory = add_sample(&rows, profile, node);
    }
    json_open(json, key, '[');
    for (uint32_t i = 0; i < rows.list.count; i++) {
        for (size_t side = 0; side < COUNT_OF(rows.list.at->sides); side++)
            json_number(json, NULL, rows.list.at[i].sides[side]);
        json_number(json, NULL, rows.list.at[i].samples);
        json_number(json, NULL, rows.list.at[i].weight);
    }
    json_close(json, ']');
    free(rows.list.at);
    free(rows.lookup.entries);
    return has_memory ? 0 : -ENOMEM;
}

int page_put_histograms(struct json *json, const struct profile *profile, const char *name)
{
    struct stats *sums = paths_sum(&profile->merged, profile->names.list.count);
    json_open(json, "histograms", '[');
    for (uint32_t i = 0; sums && i < profile->names.list.count; i++) {
        const struct name_entry *scope = &profile->names.list.at[i];
        if (!sums[i].bucket_count || (name && !name_table_is_spelled(scope, name)))
            continue;
        json_open(json, NULL, '{');
        json_text(json, "name", scope->text, scope->length);
        json_string(json, "kind", name_table_kind(&profile->names, i));
        json_open(json, "buckets", '[');
        for (const struct bucket *at = sums[i].buckets; at < sums[i].buckets + sums[i].bucket_count;
             at++) {
            json_number(json, NULL, histogram_lowest_ns(at->index));
            json_number(json, NULL, UINT64_C(1) << histogram_shift(at->index));
            json_number(json, NULL, at->count);
        }
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
    paths_free_sums(sums, profile->names.list.count);
    return sums ? 0 : -ENOMEM;
}
