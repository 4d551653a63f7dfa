/* Encodes a folded profile as a snapshot again. */
#include "profile/merge.h"

#include "core/format/snapshot.h"

struct saving {
    const struct profile *profile;
    unsigned parts;
    bool *is_named; /* by scope */
    bool *is_lined; /* by line */
    struct snapshot_writer writer;
};

/* Just before its first use, so that only the names in use take room. */
static uint64_t named(struct saving *saving, uint64_t id)
{
    const struct name_entry *scope = &saving->profile->names.list.at[id];
    if (id >= NAME_FIRST_FREE && !saving->is_named[id])
        snapshot_put(&saving->writer,
                     &(struct item){ITEM_NAME,
                                    .name = {id, scope->is_function ? NAME_FUNCTION : scope->kind,
                                             scope->number, scope->partial},
                                    .text = scope->text, .text_length = scope->length});
    saving->is_named[id] = true;
    return id;
}

static void put_thread(struct saving *saving, const struct thread *thread)
{
    const struct paths *paths = &saving->profile->by_thread;
    snapshot_put(&saving->writer,
                 &(struct item){ITEM_THREAD, .thread = thread->is, .text = thread->name,
                                .text_length = strlen(thread->name)});
    for (uint32_t index = thread->base; (index = paths_next(paths, index)) != NONE;) {
        const struct path *path = &paths->list.at[index];
        const struct stats *stats = &path->stats;
        struct item_node node = {
            .depth = path->depth,
            .name = named(saving, path->scope),
            .flags = stats->flags,
            .calls = stats->calls,
            .open = stats->open,
            .timed_ns = stats->timed_ns,
            .partial_ns = excess_u64(stats->total_ns, stats->timed_ns),
            .min_ns = stats->min_ns,
            .max_ns = stats->max_ns,
            .watched_ns = stats->watched_ns,
            .blocked_ns = stats->own_pauses.blocked_ns,
            .preempted_ns = stats->own_pauses.preempted_ns,
            .sampled_ns = stats->own_pauses.sampled_ns,
            .earlier_ns = excess_u64(stats->timed_ns, stats->total_ns),
            .weights = stats->weights,
        };
        node.weights.untimed = excess_u64(stats->untimed, stats->unassigned);
        snapshot_put(&saving->writer,
                     &(struct item){ITEM_NODE, .node = node, .buckets = stats->buckets,
                                    .bucket_count = stats->bucket_count});
    }
}

/* Likewise, after its callers. Gives its id, or 0. */
static uint32_t lined(struct saving *saving, uint32_t wanted)
{
    const struct source_lines *lines = &saving->profile->lines;
    wanted = wanted < WORD_NAME_LIMIT ? wanted : 0;
    while (!saving->is_lined[wanted]) {
        uint32_t id = wanted;
        while (!saving->is_lined[source_lines_at(lines, id)->caller])
            id = source_lines_at(lines, id)->caller;
        const struct inlined_line *line = source_lines_at(lines, id);
        struct item item = {ITEM_LINE, .line = {id, named(saving, line->function),
                                                .number = line->number, line->caller}};
        item.line.file = named(saving, line->file);
        snapshot_put(&saving->writer, &item);
        saving->is_lined[id] = true;
    }
    return wanted;
}

/* A frame keeps its module's identity and its address, so that it can be named later. */
static void put_sample(struct saving *saving, enum item_type type, const struct sample_node *node)
{
    bool is_frame = node->type >= SAMPLE_NODE_FRAME;
    struct item_sample sample = {node->parent + 1U,
                                 node->type,
                                 named(saving, is_frame ? node->key.module : node->name),
                                 node->key.address,
                                 node->samples,
                                 .kind = node->type == SAMPLE_NODE_THREAD ? node->kind : 0,
                                 node->value,
                                 node->key.is_coarse,
                                 .start = node->start,
                                 node->variance,
                                 node->shrinkage,
                                 node->lack};
    sample.line = lined(saving, node->line);
    if (is_frame && (node->has_symbol || !node->key.address))
        sample.function = named(saving, node->name);
    snapshot_put(&saving->writer, &(struct item){type, .sample = sample});
}

static void put_stack(struct saving *saving, uint32_t id)
{
    const struct stack_entry *stack = stacks_at(&saving->profile->stacks, id);
    char text[sizeof *stack];
    if (!stack)
        return;
    struct item item = stacks_item(stack, text);
    snapshot_put(&saving->writer, &item);
    for (uint32_t i = 0; i < stack->count; i++)
        put_sample(saving, ITEM_FRAME, &saving->profile->stacks.frames.at[stack->first + i]);
}

static void put_slow_call(struct saving *saving, const struct slow_entry *call)
{
    const struct slow_calls *slows = &saving->profile->slows;
    named(saving, call->is.name);
    snapshot_put(&saving->writer,
                 &(struct item){ITEM_SLOW, .slow = call->is, .text = call->tag.text,
                                .text_length = call->tag.length});
    for (uint32_t i = 0; i < call->tracks.count; i++) {
        const struct slow_track *track = &slows->tracks.at[call->tracks.first + i];
        snapshot_put(&saving->writer,
                     &(struct item){ITEM_TRACK, .track = {track->tid}, .text = track->name,
                                    .text_length = strlen(track->name)});
        for (uint32_t at = 0; at < track->slices.count; at++) {
            struct item item = {ITEM_SLICE, .slice = slows->slices.at[track->slices.first + at]};
            named(saving, item.slice.name);
            snapshot_put(&saving->writer, &item);
        }
    }
    put_stack(saving, call->cause);
    put_stack(saving, call->holder);
}

static int put_items(struct sink *sink, void *context)
{
    struct saving *saving = context;
    const struct profile *profile = saving->profile;
    bool has_totals = saving->parts & SAVE_TOTALS;
    snapshot_begin(&saving->writer, sink);
    if (profile->processes.count)
        snapshot_put(&saving->writer, &(struct item){ITEM_PROCESS, .info = profile->processes.at});
    for (uint32_t i = 0; has_totals && i < profile->threads.count; i++)
        put_thread(saving, &profile->threads.at[i]);
    for (uint32_t i = 0; saving->parts & SAVE_SLOW_CALLS && i < profile->slows.calls.count; i++)
        put_slow_call(saving, &profile->slows.calls.at[i]);
    for (uint32_t i = 0; has_totals && i < profile->samples.nodes.count; i++)
        put_sample(saving, ITEM_SAMPLE, &profile->samples.nodes.at[i]);
    return snapshot_finish(&saving->writer);
}

int save_profile(const struct profile *profile, unsigned parts, struct blob **result)
{
    struct saving saving = {profile, parts, calloc(profile->names.list.count, sizeof(bool)),
                            calloc(profile->lines.list.count + 1, sizeof(bool))};
    *result = NULL;
    if (saving.is_lined)
        saving.is_lined[0] = true;
    int error = saving.is_named && saving.is_lined
                    ? blob_fill(result, SNAPSHOT_LIMIT_BYTES, put_items, &saving)
                    : -ENOMEM;
    if (!error)
        (*result)->is_checked = true;
    free(saving.is_named);
    free(saving.is_lined);
    return error;
}

static int put_info(struct sink *sink, void *info)
{
    struct snapshot_writer writer;
    snapshot_begin(&writer, sink);
    snapshot_put(&writer, &(struct item){ITEM_PROCESS, .info = info});
    return snapshot_finish(&writer);
}

int save_info(const struct process_info *info, struct blob **snapshot)
{
    return blob_fill(snapshot, SNAPSHOT_LIMIT_BYTES, put_info, (void *)info);
}
