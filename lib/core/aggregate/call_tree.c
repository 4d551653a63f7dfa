#include "core/aggregate/call_tree.h"

#include "core/format/items.h"
#include "core/shm/slab.h"

#define FIRST_TABLE_LOG 3
#define LAST_TABLE_LOG 22
#define WEIGHTS_BYTES 64
_Static_assert(sizeof(struct weights) <= WEIGHTS_BYTES, "weights fit their size class");

static void free_table(struct segment *segment, uint32_t table)
{
    if (table)
        slab_free(segment, table & ~TABLE_LOG_MASK, tree_table_slots(table) * sizeof(uint32_t));
}

static bool grow_table(struct segment *segment, struct node *parent, enum need need)
{
    uint32_t old = parent->table;
    uint32_t log = old ? (old & TABLE_LOG_MASK) + 1 : FIRST_TABLE_LOG;
    if (log < FIRST_TABLE_LOG + (old != 0) || log > LAST_TABLE_LOG)
        return false;
    uint32_t table = slab_take(segment, (uint32_t)sizeof(uint32_t) << log, need);
    if (!table)
        return false;
    table |= log;
    for (uint32_t i = 0; i < tree_table_slots(old); i++) {
        uint32_t child = *tree_table_slot(segment, old, i);
        uint32_t *slot =
            child ? tree_probe(segment, table, segment_node(segment, child)->name) : NULL;
        if (slot)
            *slot = child;
    }
    program_order();
    parent->table = table;
    free_table(segment, old);
    return true;
}

static uint32_t find_or_add(struct segment *segment, struct node *parent, uint32_t name,
                            enum need need)
{
    uint32_t child = tree_find(segment, parent, name);
    if (child || parent->depth >= MAX_DEPTH || parent == &segment->header->overflow)
        return child;
    /* Tables stay half empty, apart from the entries that say that memory ran out. */
    uint32_t slots = tree_table_slots(parent->table);
    bool squeeze = name < NAME_FIRST_FREE && parent->children < slots;
    if (parent->children >= slots / 2 && !squeeze && !grow_table(segment, parent, need))
        return 0;
    uint32_t *slot = tree_probe(segment, parent->table, name);
    child = slot ? slab_take(segment, sizeof(struct node), need) : 0;
    if (!child)
        return 0;
    struct node *node = segment_node(segment, child);
    node->name = name;
    node->min_ns = UINT64_MAX;
    node->parent = segment_offset(segment, parent);
    node->depth = parent->depth + 1;
    parent->children++;
    program_order();
    *slot = child;
    return child;
}

/* The pool's node for the same path, or 0. */
static uint32_t pool_twin(struct segment *segment, const struct node *node)
{
    uint32_t names[MAX_DEPTH];
    uint32_t depth = 0;
    for (; node->depth && depth < MAX_DEPTH; node = segment_node(segment, node->parent))
        names[depth++] = node->name;
    uint32_t twin = segment_spend(segment, depth) ? (uint32_t)offsetof(struct header, pool) : 0;
    while (twin && depth)
        twin = find_or_add(segment, segment_node(segment, twin), names[--depth], NEED_PATH);
    return twin;
}

uint32_t tree_child(struct segment *segment, struct node *parent, uint32_t name, bool may_pool)
{
    uint32_t child = tree_find(segment, parent, name);
    if (child)
        return child;
    child = find_or_add(segment, parent, name, NEED_PATH);
    if (!child) {
        segment->header->info.folded_paths++;
        return find_or_add(segment, parent, NAME_OTHER, NEED_VITAL);
    }
    if (may_pool && slab_is_short(segment)) {
        struct node *node = segment_node(segment, child);
        node->pool_node = pool_twin(segment, node);
        node->flags = node->pool_node ? NODE_POOLED : 0;
    }
    return child;
}

uint64_t *tree_untimed(struct segment *segment, struct node *root, uint32_t name)
{
    uint32_t node = find_or_add(segment, root, NAME_UNTIMED, NEED_PATH);
    if (node)
        node = find_or_add(segment, segment_node(segment, node), name, NEED_PATH);
    return node ? &segment_node(segment, node)->calls
                : &segment_name(segment, name)->untimed_by_collector;
}

struct weights tree_weights(const struct segment *segment, const struct node *node)
{
    return node->weights ? *(struct weights *)segment_at(segment, node->weights)
                         : (struct weights){0};
}

static void note_weights(struct segment *segment, const struct node *node, struct weights weights)
{
    uint64_t *fields = segment_at(segment, node->weights), values[sizeof weights / sizeof *fields];
    memcpy(values, &weights, sizeof values);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (fields[i] != values[i])
            journal_note(segment, &fields[i], values[i]);
    }
}

bool tree_add_weights(struct segment *segment, struct node *node, const struct weights *more)
{
    if (!node->weights)
        node->weights = slab_take(segment, WEIGHTS_BYTES, NEED_VITAL);
    struct weights sum = tree_weights(segment, node);
    weights_add(&sum, more, 1);
    if (node->weights)
        note_weights(segment, node, sum);
    return node->weights;
}

struct octave *tree_octave(struct segment *segment, struct node *node, uint32_t index)
{
    struct node *owner = node->pool_node ? segment_node(segment, node->pool_node) : node;
    uint32_t *link = &owner->octaves;
    struct octave *octave = segment_at(segment, *link);
    for (int i = 0; *link && octave->index < index && i < HISTOGRAM_OCTAVES; i++) {
        link = &octave->next;
        octave = segment_at(segment, *link);
    }
    if (!*link || octave->index != index) {
        uint32_t fresh = slab_take(segment, sizeof *octave, NEED_VITAL);
        if (!fresh) {
            node->flags |= NODE_PARTIAL_HISTOGRAM;
            return NULL;
        }
        octave = segment_at(segment, fresh);
        octave->index = index;
        octave->next = *link;
        program_order();
        *link = fresh;
    }
    node->octave_cache[index % 4] = tree_octave_tag(index * OCTAVE_BUCKETS) + *link / 8;
    return octave;
}

void tree_cursor_start(struct tree_cursor *cursor, struct node *root)
{
    cursor->depth = 0;
    cursor->path[0].node = root;
    cursor->path[0].next_slot = 0;
}

struct node *tree_cursor_down(struct segment *segment, struct tree_cursor *cursor)
{
    uint32_t table = cursor->path[cursor->depth].node->table;
    uint32_t *next = &cursor->path[cursor->depth].next_slot;
    while (cursor->depth < MAX_DEPTH && *next < tree_table_slots(table) &&
           segment_spend(segment, 1)) {
        uint32_t child = *tree_table_slot(segment, table, (*next)++);
        if (child) {
            cursor->depth++;
            cursor->path[cursor->depth].next_slot = 0;
            return cursor->path[cursor->depth].node = segment_node(segment, child);
        }
    }
    return NULL;
}

static void absorb_histogram(struct segment *segment, struct node *to, struct node *from)
{
    while (from->octaves) {
        uint32_t offset = from->octaves;
        struct octave *old = segment_at(segment, offset);
        struct octave *sum = to ? tree_octave(segment, to, old->index) : NULL;
        for (int i = 0; sum && i < OCTAVE_BUCKETS; i++) {
            if (old->counts[i])
                journal_move(segment, &sum->counts[i], &old->counts[i]);
        }
        journal_commit(segment);
        from->octaves = old->next;
        slab_free(segment, offset, sizeof *old);
    }
}

/* Gives the node that took the numbers. Without one the calls count as untimed. */
static struct node *absorb_node(struct segment *segment, struct node *root, struct node *parent,
                                struct node *from)
{
    bool untimed = segment_node(segment, from->parent)->name == NAME_UNTIMED;
    uint32_t child = 0;
    if (parent && !untimed && from->name != NAME_UNTIMED)
        child = tree_child(segment, parent, from->name, true);
    struct node *to = child ? segment_node(segment, child) : NULL;
    struct weights weights = tree_weights(segment, from);
    if (to && from->weights && !tree_add_weights(segment, to, &weights))
        to = NULL;
    if (from->weights)
        note_weights(segment, from, (struct weights){0});
    if (to) {
        to->flags |= from->flags;
        to->min_ns = min_u64(to->min_ns, from->min_ns);
        to->max_ns = max_u64(to->max_ns, from->max_ns);
        journal_move(segment, &to->calls, &from->calls);
        journal_move(segment, &to->timed_ns, &from->timed_ns);
        journal_move(segment, &to->partial_ns, &from->partial_ns);
        journal_move(segment, &to->watched_ns, &from->watched_ns);
        journal_move(segment, &to->blocked_ns, &from->blocked_ns);
        journal_move(segment, &to->preempted_ns, &from->preempted_ns);
        journal_move(segment, &to->sampled_ns, &from->sampled_ns);
    } else if (from->calls) {
        uint64_t *calls = tree_untimed(segment, root, from->name);
        journal_note(segment, calls, *calls + excess_u64(from->calls, weights.untimed));
        journal_note(segment, &from->calls, 0);
    }
    journal_commit(segment);
    absorb_histogram(segment, to, from);
    return to;
}

void tree_absorb(struct segment *segment, struct node *to, struct node *from)
{
    struct tree_cursor cursor;
    struct node *targets[MAX_DEPTH + 1] = {to};
    tree_cursor_start(&cursor, from);
    for (;;) {
        uint32_t depth = cursor.depth;
        struct node *node = cursor.path[depth].node, *child = tree_cursor_down(segment, &cursor);
        if (child) {
            targets[depth + 1] = absorb_node(segment, to, targets[depth], child);
            continue;
        }
        uint32_t table = node->table;
        node->table = 0;
        node->children = 0;
        free_table(segment, table);
        if (cursor.depth-- == 0)
            return;
        *tree_table_slot(segment, cursor.path[cursor.depth].node->table,
                         cursor.path[cursor.depth].next_slot - 1) = 0;
        if (node->weights)
            slab_free(segment, node->weights, WEIGHTS_BYTES);
        slab_free(segment, segment_offset(segment, node), sizeof *node);
    }
}
