/* Time by call path. */
#include "text/heading.h"
#include "views/views.h"

struct tree_row {
    uint32_t path;
    const struct thread *thread; /* NULL when threads are merged */
};

struct tree {
    const struct profile *profile;
    struct paths *paths;
    enum column sort;
    bool *is_kept; /* by path */
    uint32_t *ids; /* by path: its index among the rows */
    ARRAY(struct tree_row) rows;
    uint64_t rows_left_out;
};

static int compare_paths(const struct path *a, const struct path *b, const void *context)
{
    const struct tree *tree = context;
    if (a->is_untimed != b->is_untimed)
        return a->is_untimed - b->is_untimed;
    return columns_compare(&tree->profile->names, tree->sort,
                           (struct column_row){a->scope, &a->stats},
                           (struct column_row){b->scope, &b->stats});
}

static int compare_indexes(const void *a, const void *b, void *context)
{
    const struct tree *tree = context;
    const struct path *first = &tree->paths->list.at[*(const uint32_t *)a];
    const struct path *second = &tree->paths->list.at[*(const uint32_t *)b];
    int order = compare_paths(first, second, tree);
    return order ? order : compare_u64(first->depth, second->depth);
}

/* Keeps a path and as many of its callers as are not kept yet, from the root down, while the limit
 * allows. Gives how many it would take without a limit. */
static uint64_t keep(const struct paths *paths, bool *is_kept, uint32_t path, uint64_t *room)
{
    uint32_t missing[MAX_DEPTH], count = 0;
    for (; paths->list.at[path].depth && !is_kept[path]; path = paths->list.at[path].parent)
        missing[count++] = path;
    for (uint32_t i = count; i && *room; --*room)
        is_kept[missing[--i]] = true;
    return count;
}

/* A limit keeps the rows that rank highest, and not merely the first ones. */
static void choose(struct tree *tree, const struct request *request)
{
    const struct paths *paths = tree->paths;
    uint32_t *wanted = tree->ids, count = 0;
    uint64_t room = UINT64_MAX;
    for (uint32_t i = 0; i < paths->list.count; i++) {
        const struct stats *stats = &paths->list.at[i].stats;
        const struct name_entry *scope = &tree->profile->names.list.at[paths->list.at[i].scope];
        if (paths->list.at[i].depth && (stats->calls || stats->open || stats->total_ns) &&
            request_matches(request, scope->text, scope->length)) {
            wanted[count++] = i;
            tree->rows_left_out += keep(paths, tree->is_kept, i, &room);
        }
    }
    tree->rows_left_out = excess_u64(tree->rows_left_out, request->limit);
    if (!tree->rows_left_out)
        return;
    for (uint32_t i = 0; i < paths->list.count; i++)
        tree->is_kept[i] = false;
    qsort_r(wanted, count, sizeof *wanted, compare_indexes, tree);
    room = request->limit;
    for (uint32_t i = 0; i < count && room; i++)
        keep(paths, tree->is_kept, wanted[i], &room);
}

static int list_rows(struct tree *tree, uint32_t base, const struct thread *thread)
{
    for (uint32_t path = base; (path = paths_next(tree->paths, path)) != NONE;) {
        if (!tree->is_kept[path])
            continue;
        struct tree_row *row = array_add(&tree->rows);
        if (!row)
            return -ENOMEM;
        *row = (struct tree_row){path, thread};
        tree->ids[path] = tree->rows.count - 1;
    }
    return 0;
}

static int tree_open(struct tree *tree, struct profile *profile, const struct request *request)
{
    *tree = (struct tree){profile, request->threads ? &profile->by_thread : &profile->merged,
                          request->sort ? request->sort : COLUMN_TOTAL};
    tree->is_kept = calloc(tree->paths->list.count + 1, sizeof *tree->is_kept);
    tree->ids = calloc(tree->paths->list.count + 1, sizeof *tree->ids);
    if (!tree->is_kept || !tree->ids || !paths_sort(tree->paths, compare_paths, tree))
        return -ENOMEM;
    choose(tree, request);
    int error = request->threads ? 0 : list_rows(tree, 0, NULL);
    for (uint32_t i = 0; request->threads && i < profile->threads.count && !error; i++)
        error = list_rows(tree, profile->threads.at[i].base, &profile->threads.at[i]);
    return error;
}

static void tree_close(struct tree *tree)
{
    free(tree->rows.at);
    free(tree->ids);
    free(tree->is_kept);
}

/* A thread that shares its histogram borrows that of the merged path, which holds the pool. */
static struct stats stats_of(const struct tree *tree, struct tree_row row)
{
    const struct path *path = &tree->paths->list.at[row.path];
    struct stats stats = path->stats;
    if (!row.thread) {
        stats.flags &= ~(uint64_t)NODE_POOLED;
    } else if (stats.flags & NODE_POOLED) {
        stats.buckets = tree->profile->merged.list.at[path->merged].stats.buckets;
        stats.bucket_count = tree->profile->merged.list.at[path->merged].stats.bucket_count;
    }
    return stats;
}

int tree_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    struct tree tree;
    int error = tree_open(&tree, profile, request);
    columns_put_totals_json(json, profile, tree.paths);
    json_open(json, "nodes", '[');
    for (uint32_t i = 0; i < tree.rows.count && !json->sink->error; i++) {
        const struct path *path = &tree.paths->list.at[tree.rows.at[i].path];
        const struct thread *thread = tree.rows.at[i].thread;
        struct stats stats = stats_of(&tree, tree.rows.at[i]);
        json_open(json, NULL, '{');
        json_number(json, "id", i);
        json_number_or_null(json, "parent", tree.ids[path->parent], path->depth > 1);
        if (thread) {
            uint64_t pid = profile->processes.at[thread->process].pid;
            json_string(json, "thread",
                        thread->is.kind == THREAD_SHARED ? "(any thread)" : thread->name);
            json_number_or_null(json, "tid", thread->is.tid, heading_thread_has_tid(thread));
            json_number_or_null(json, "pid", pid, pid);
        }
        columns_put_json(json, profile, (struct column_row){path->scope, &stats});
        json_close(json, '}');
    }
    json_close(json, ']');
    tree_close(&tree);
    return error;
}

int tree_put_text(struct profile *profile, const struct request *request,
                  const struct screen *screen)
{
    struct tree tree;
    struct column_table table;
    int error = tree_open(&tree, profile, request);
    columns_start(&table, profile, tree.paths, COLUMN_TOTAL, tree.sort);
    for (uint32_t i = 0; !error && i < tree.rows.count; i++) {
        const struct path *path = &tree.paths->list.at[tree.rows.at[i].path];
        const struct thread *thread = tree.rows.at[i].thread;
        struct stats stats = stats_of(&tree, tree.rows.at[i]);
        if (thread && (!i || thread != tree.rows.at[i - 1].thread)) {
            char heading[HEADING_BYTES];
            heading_of_thread(profile, thread, heading);
            columns_add_heading(&table, heading);
        }
        columns_add(&table, 2 * (path->depth - !thread), (struct column_row){path->scope, &stats});
    }
    if (!error)
        error = columns_finish(&table, screen, tree.rows_left_out);
    tree_close(&tree);
    return error;
}
