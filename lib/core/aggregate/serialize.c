#include "core/aggregate/serialize.h"

#include "core/aggregate/call_tree.h"
#include "core/aggregate/sample_tree.h"
#include "core/aggregate/thread_exit.h"
#include "core/shm/open_calls.h"
#include "core/shm/span_table.h"
#include "core/slowlog/recent_calls.h"
#include "core/slowlog/slow_calls.h"

#include <stdio.h>

struct serializer {
    struct segment *segment;
    uint64_t now_ns;
    uint32_t name_count;
    enum detail detail;
    item_consumer consume;
    void *context;
    int error;
};

/* A live thread at the moment of the walk. */
struct moment {
    const struct frame *frames;
    uint32_t depth; /* of the frames, with those that `open` knows to have been left */
    struct open_calls open;
    uint64_t stall_ns; /* of the untimed calls among those */
    struct net_clock clock;
    bool is_sampled;
};

static void emit(struct serializer *serializer, const struct item *item)
{
    if (!serializer->error)
        serializer->error =
            segment_spend(serializer->segment, 8 + item->bucket_count + item->text_length / 8)
                ? serializer->consume(serializer->context, item)
                : -EPROTO;
}

/* A name first used during the walk has not been listed, and its calls are younger than the
 * question. */
static bool is_listed(const struct serializer *serializer, uint32_t name)
{
    return name < serializer->name_count;
}

static uint32_t listed_name(const struct serializer *serializer, uint32_t name)
{
    return is_listed(serializer, name) ? name : NAME_OTHER;
}

const char *serialize_name_text(const struct segment *segment, uint32_t name, size_t *length)
{
    const struct name *entry = segment_name(segment, name);
    /* order(label): acquire, so the label's own text has been published. */
    uint32_t label = load_acquire(&entry->label);
    if (label)
        entry = segment_name(segment, label);
    uint32_t at = load_relaxed(&entry->text_at);
    *length = min_u64(load_relaxed(&entry->length), NAME_MAX_BYTES);
    if (at + *length > segment->geometry.text_capacity)
        at = (uint32_t)(*length = 0);
    return (const char *)segment->base + segment->geometry.text_at + at;
}

static void emit_names(struct serializer *serializer)
{
    char text[NAME_MAX_BYTES];
    for (uint32_t id = NAME_FIRST_FREE; id < serializer->name_count && !serializer->error; id++) {
        const struct name *name = segment_name(serializer->segment, id);
        /* order(name): acquire, so its text is whole. */
        uint8_t ready = load_acquire(&name->ready);
        if (!ready)
            continue;
        struct item item = {
            ITEM_NAME,
            .name = {id, load_relaxed(&name->kind), load_relaxed(&name->number), ready - 1U},
            .text = text};
        const char *shared = serialize_name_text(serializer->segment, id, &item.text_length);
        copy_shared(text, shared, item.text_length);
        emit(serializer, &item);
    }
}

static void emit_thread(struct serializer *serializer, struct item_thread thread, const char *label)
{
    emit(serializer, &(struct item){ITEM_THREAD, .thread = thread, .text = label,
                                    .text_length = strnlen(label, LABEL_BYTES - 1)});
}

static size_t gather_buckets(const struct segment *segment, const struct node *node,
                             struct bucket buckets[HISTOGRAM_BUCKETS])
{
    size_t count = 0;
    uint32_t lowest = 0;
    const struct octave *octave;
    for (uint32_t at = node->octaves; at; at = octave->next) {
        octave = segment_at(segment, at);
        if (octave->index < lowest || octave->index >= HISTOGRAM_OCTAVES)
            break;
        lowest = octave->index + 1;
        for (uint32_t i = 0; i < OCTAVE_BUCKETS; i++) {
            if (octave->counts[i])
                buckets[count++] =
                    (struct bucket){octave->index * OCTAVE_BUCKETS + i, octave->counts[i]};
        }
    }
    return count;
}

/* The start of an untimed call is known too roughly to matter, unless it has been open for long. */
static uint64_t open_ns(const struct serializer *serializer, const struct moment *moment,
                        uint32_t depth)
{
    const struct frame *frame = &moment->frames[depth];
    uint64_t ns = excess_u64(moment->clock.net_ns, frame->start_net_ns);
    bool is_known = !(frame->word & WORD_LATE) || segment_is_stall(serializer->segment, ns);
    return is_known && depth <= moment->open.depth ? ns : 0;
}

static void emit_node(struct serializer *serializer, const struct node *node, uint32_t depth,
                      const struct moment *moment)
{
    struct bucket buckets[HISTOGRAM_BUCKETS];
    struct item item = {ITEM_NODE,
                        .node = {depth, listed_name(serializer, node->name), node->flags,
                                 node->calls, 0, node->timed_ns, node->partial_ns,
                                 .weights = tree_weights(serializer->segment, node)},
                        .buckets = buckets,
                        .bucket_count = gather_buckets(serializer->segment, node, buckets)};
    if (moment && depth <= moment->depth &&
        segment_node(serializer->segment, moment->frames[depth].node) == node) {
        const struct frame *frame = &moment->frames[depth];
        if (frame->quick_exit) {
            item.node.calls = frame->calls_before;
            item.node.timed_ns = frame->timed_before_ns;
        }
        item.node.open = !(frame->word & WORD_LATE) && depth <= moment->open.depth;
        item.node.partial_ns += open_ns(serializer, moment, depth);
    }
    uint64_t total_ns = item.node.timed_ns + item.node.partial_ns;
    uint64_t watched_ns = node->watched_ns + (moment && moment->is_sampled ? total_ns : 0);
    item.node.watched_ns = (int64_t)watched_ns < 0 ? 0 : min_u64(watched_ns, total_ns);
    if (item.node.watched_ns && serializer->segment->header->info.sampler == SAMPLER_TIMERS)
        item.node.flags |= NODE_ESTIMATED;
    item.node.blocked_ns = node->blocked_ns;
    item.node.preempted_ns = node->preempted_ns;
    item.node.sampled_ns = node->sampled_ns;
    if (item.node.calls && node->min_ns <= node->max_ns) {
        item.node.min_ns = node->min_ns;
        item.node.max_ns = node->max_ns;
    }
    emit(serializer, &item);
}

static void emit_tree(struct serializer *serializer, struct node *root, const struct moment *moment)
{
    struct tree_cursor cursor;
    tree_cursor_start(&cursor, root);
    while (!serializer->error) {
        const struct node *node = tree_cursor_down(serializer->segment, &cursor);
        if (node)
            emit_node(serializer, node, cursor.depth, moment);
        else if (cursor.depth-- == 0)
            break;
    }
}

/* A path may come more than once in a thread, and readers add them up. */
static void emit_untimed(struct serializer *serializer, bool *has_root, uint32_t name,
                         uint64_t calls)
{
    if (!calls || !is_listed(serializer, name))
        return;
    if (!*has_root)
        emit(serializer, &(struct item){ITEM_NODE, .node = {1, NAME_UNTIMED}});
    *has_root = true;
    emit(serializer, &(struct item){ITEM_NODE, .node = {2, name, 0, calls}});
}

/* The path of the open calls again, to count the untimed ones, which may have no node. */
static void emit_open_untimed(struct serializer *serializer, const struct moment *moment)
{
    uint32_t deepest = open_calls_count(&moment->open);
    while (deepest && !(open_calls_word(&moment->open, moment->frames, deepest) & WORD_LATE))
        deepest--;
    for (uint32_t depth = 1; depth <= deepest; depth++) {
        uint64_t word = open_calls_word(&moment->open, moment->frames, depth);
        uint64_t ns = depth > moment->open.depth ? moment->stall_ns : 0;
        emit(serializer,
             &(struct item){ITEM_NODE, .node = {depth, listed_name(serializer, word_name(word)),
                                                .open = (word & WORD_LATE) != 0, .partial_ns = ns,
                                                .watched_ns = moment->is_sampled ? ns : 0}});
    }
}

/* The timed calls that a longjmp has left count as they will once the collector knows of it. */
static void emit_abandoned(struct serializer *serializer, const struct moment *moment)
{
    bool has_root = false;
    for (uint32_t depth = moment->open.depth + 1; depth <= moment->depth; depth++) {
        uint64_t word = moment->frames[depth].word;
        emit_untimed(serializer, &has_root, word_name(word), !(word & WORD_LATE));
    }
}

/* A counter counts a call when it begins. */
static void emit_counters(struct serializer *serializer, const struct slot *slot,
                          const struct moment *moment)
{
    bool has_root = false;
    for (uint32_t first = 0; first < SLOT_COUNTER_PAGES * PAGE_COUNTERS; first += PAGE_COUNTERS) {
        const struct call_counter *page = slot_counter(serializer->segment, slot, first);
        uint16_t open[PAGE_COUNTERS] = {0};
        if (!page || !segment_spend(serializer->segment,
                                    (PAGE_COUNTERS + open_calls_count(&moment->open)) / 8))
            continue;
        for (uint32_t depth = open_calls_count(&moment->open); depth; depth--) {
            uint64_t word = open_calls_word(&moment->open, moment->frames, depth);
            if (word & WORD_LATE && word_name(word) - first < PAGE_COUNTERS)
                open[word_name(word) - first]++;
        }
        for (uint32_t i = 0; i < PAGE_COUNTERS; i++)
            emit_untimed(serializer, &has_root, first + i,
                         excess_u64(load_relaxed(&page[i].untimed), open[i]));
    }
}

static void emit_events(struct serializer *serializer, const struct slot *slot,
                        const struct moment *moment)
{
    const struct event *events = segment_at(serializer->segment, slot->events);
    uint64_t kept = slot->events ? min_u64(slot->event_count, EVENTS_KEPT) : 0;
    for (uint64_t i = slot->event_count - kept; i != slot->event_count; i++) {
        const struct event *event = &events[i % EVENTS_KEPT];
        const struct node *node = segment_node(serializer->segment, event->node);
        emit(serializer,
             &(struct item){ITEM_EVENT,
                            .event = {listed_name(serializer, node->name), node->depth, 0,
                                      excess_u64(serializer->now_ns, event->start_ns),
                                      excess_u64(moment->clock.net_ns, event->start_net_ns),
                                      event->duration_ns, event->node & PRECISION_MASK}});
    }
}

static void emit_open(struct serializer *serializer, const struct slot *slot,
                      const struct moment *moment)
{
    for (uint32_t depth = 1; depth <= open_calls_count(&moment->open); depth++) {
        uint64_t word = open_calls_word(&moment->open, moment->frames, depth), tag[TAG_BYTES / 8];
        uint64_t age_ns = moment->stall_ns, net_ns = moment->stall_ns;
        bool is_timed = !(word & WORD_LATE);
        uint8_t tag_size;
        struct item open = {ITEM_OPEN,
                            .open = {listed_name(serializer, word_name(word)), is_timed}};
        if (depth <= moment->open.depth) {
            net_ns = open_ns(serializer, moment, depth);
            age_ns = is_timed || net_ns
                         ? excess_u64(serializer->now_ns, moment->frames[depth].start_ns)
                         : 0;
            open.text = recent_own_tag(serializer->segment, &moment->frames[depth], &tag_size);
        } else {
            tag_size = open_calls_tag(slot, &moment->open, depth - moment->open.depth - 1, tag);
            open.text = (const char *)tag;
        }
        open.text_length = tag_kept_bytes(tag_size);
        open.open.tag_marks = tag_marks(tag_size);
        open.open.age_ns = age_ns;
        emit(serializer, &open);
        if (is_timed || age_ns)
            emit(serializer,
                 &(struct item){ITEM_EVENT, .event = {open.open.name, depth, 1, age_ns, net_ns,
                                                      net_ns, is_timed ? 0 : PRECISION_MASK}});
    }
}

/* Before the counters are read, so that no call that had ended is taken for open. */
static struct moment take_moment(const struct serializer *serializer, const struct slot *slot)
{
    struct moment moment = {slot_frames(serializer->segment, slot), slot_depth(slot),
                            .clock = slot->clock, .is_sampled = slot->is_sampled};
    net_clock_advance(&moment.clock, serializer->now_ns, 0);
    open_calls_read(serializer->segment, slot, &moment.open);
    segment_spend(serializer->segment, open_calls_cost(slot));
    moment.stall_ns =
        open_calls_stall_ns(serializer->segment, slot, &moment.open, serializer->now_ns);
    return moment;
}

static void emit_slot(struct serializer *serializer, struct slot *slot, bool is_live)
{
    struct moment moment = take_moment(serializer, slot);
    uint64_t overhead_ns = slot->overhead_ns;
    if (moment.depth)
        overhead_ns += frame_overhead_ns(&moment.frames[1], moment.clock);
    char label[LABEL_BYTES];
    slot_label(slot, label);
    enum thread_kind kind = !is_live ? THREAD_ENDED : slot->is_fiber ? THREAD_FIBER : THREAD_LIVE;
    emit_thread(serializer,
                (struct item_thread){kind, is_live ? slot_tid(slot) : 0, 1, overhead_ns}, label);
    emit_tree(serializer, &slot->root, &moment);
    emit_open_untimed(serializer, &moment);
    emit_abandoned(serializer, &moment);
    emit_counters(serializer, slot, &moment);
    if (!is_live || serializer->detail != DETAIL_ALL)
        return;
    emit_events(serializer, slot, &moment);
    emit_open(serializer, slot, &moment);
}

static void emit_open_spans(struct serializer *serializer)
{
    struct span span;
    for (uint32_t position = 0; position < span_capacity(serializer->segment) && !serializer->error;
         position++) {
        if (!span_read(serializer->segment, position, &span) || !is_listed(serializer, span.name) ||
            span.name < NAME_FIRST_FREE || span.start_ns > serializer->now_ns)
            continue;
        uint64_t age_ns = serializer->now_ns - span.start_ns;
        emit(serializer,
             &(struct item){ITEM_NODE, .node = {1, span.name, .open = 1, .partial_ns = age_ns}});
        if (serializer->detail == DETAIL_ALL)
            emit(serializer,
                 &(struct item){ITEM_SPAN,
                                .span = {span.name, span.tid, age_ns, tag_marks(span.tag_size)},
                                .text = span.tag, .text_length = tag_kept_bytes(span.tag_size)});
    }
}

static void emit_shared(struct serializer *serializer)
{
    bool has_root = false;
    emit_thread(serializer, (struct item_thread){THREAD_SHARED, 0, 0, 0}, "");
    emit_tree(serializer, &serializer->segment->header->pool, NULL);
    emit_tree(serializer, &serializer->segment->header->spans, NULL);
    if (load_relaxed(&serializer->segment->header->span_table))
        emit_open_spans(serializer);
    for (uint32_t id = NAME_OTHER; id < serializer->name_count; id++) {
        const struct name *name = segment_name(serializer->segment, id);
        emit_untimed(serializer, &has_root, id,
                     load_relaxed(&name->untimed_by_probes) + name->untimed_by_collector);
    }
}

static void emit_track(struct serializer *serializer, uint64_t tid, const char *label,
                       const struct slice *slices, uint32_t count, uint64_t origin_ns)
{
    emit(serializer, &(struct item){ITEM_TRACK, .track = {tid}, .text = label,
                                    .text_length = strnlen(label, LABEL_BYTES - 1)});
    for (const struct slice *at = slices; at < slices + count; at++) {
        bool is_plausible = at->children_ns >= 0 && at->children_ns < 1e19F;
        emit(serializer,
             &(struct item){ITEM_SLICE,
                            .slice = {listed_name(serializer, at->name),
                                      min_u64(at->depth, MAX_DEPTH), at->flags, at->tid,
                                      excess_u64(at->start_ns, origin_ns),
                                      excess_u64(origin_ns, at->start_ns), at->duration_ns,
                                      is_plausible ? (uint64_t)at->children_ns : 0}});
    }
}

static void emit_stack(struct serializer *serializer, const struct thread_stack *stack,
                       enum stack_role role)
{
    char text[sizeof stack->name + sizeof stack->call + sizeof stack->path];
    int length = snprintf(text, sizeof text, "%.*s%c%.*s%c%.*s", LABEL_BYTES - 1, stack->name, 0,
                          WAIT_CALL_BYTES - 1, stack->call, 0, WAIT_PATH_BYTES - 1, stack->path);
    struct item item = {ITEM_STACK, .stack = stack->is, .text = text,
                        .text_length = (size_t)length};
    item.stack.role = role;
    emit(serializer, &item);
    for (uint64_t i = 0; i < stack->count; i++) {
        item = (struct item){ITEM_FRAME, .sample = sample_key_item(stack->frames[i])};
        item.sample.type = SAMPLE_NODE_FRAME;
        emit(serializer, &item);
    }
}

static void emit_kept_stack(struct serializer *serializer, uint32_t at, enum stack_role role)
{
    struct thread_stack stack;
    if (!at)
        return;
    thread_stack_get(serializer->segment, at, &stack);
    emit_stack(serializer, &stack, role);
}

int serialize_stack(struct segment *segment, const struct thread_stack *stack,
                    item_consumer consume, void *context)
{
    struct serializer serializer = {segment, .consume = consume, .context = context};
    emit_stack(&serializer, stack, STACK_NOW);
    return serializer.error;
}

static void emit_slow_calls(struct serializer *serializer, uint32_t name)
{
    uint32_t calls[SLOW_PLACES];
    struct slow_call call;
    struct track tracks[MOST_TRACKS];
    for (uint32_t i = slow_list(serializer->segment, name, calls); i-- > 0 && !serializer->error;) {
        uint32_t track_count = slow_read(serializer->segment, calls[i], &call, tracks);
        call.is.name = name;
        emit(serializer, &(struct item){ITEM_SLOW, .slow = call.is, .text = call.tag,
                                        .text_length = call.tag_length});
        emit_track(serializer, call.is.tid, call.label, call.timeline.at, call.timeline.count, 0);
        for (const struct track *track = tracks; track < tracks + track_count; track++)
            emit_track(serializer, track->tid, track->label, track->at,
                       (uint32_t)min_u64(track->count, TRACK_SLICES), call.start_ns);
        emit_kept_stack(serializer, call.cause, STACK_CAUSE);
        emit_kept_stack(serializer, call.holder, STACK_HOLDER);
    }
}

static void emit_samples(struct serializer *serializer)
{
    const struct sample_tree_node *node;
    for (uint32_t at = serializer->segment->header->first_sample; at && !serializer->error;
         at = node->next) {
        node = segment_at(serializer->segment, at);
        emit(serializer,
             &(struct item){ITEM_SAMPLE, .sample = sample_tree_item(serializer->segment, node)});
    }
}

void serialize_info(struct segment *segment, uint64_t now_ns, struct process_info *info)
{
    const struct header *header = segment->header;
    const struct geometry *geometry = &segment->geometry;
    *info = header->info;
    info->taken_unix_ns = now_ns + header->unix_offset_ns;
    info->threads_seen =
        max_u64(load_relaxed(&header->serial), load_relaxed(&header->span_table) != 0);
    info->folded_names = load_relaxed(&header->folded_names);
    info->ringless_calls = load_relaxed(&header->ringless_calls);
    /* Names are held twice: here, and privately for the children of a fork. */
    info->memory_bytes = excess_u64(load_relaxed(&header->used_bytes), geometry->blocks_at) +
                         BLOCK_BYTES +
                         2 * (load_relaxed(&header->name_count) * sizeof(struct name) +
                              load_relaxed(&header->text_bytes));
    for (const struct slot *slot = slot_first(segment); slot && segment_spend(segment, 8);
         slot = slot_at(segment, slot->next)) {
        if (!slot_is_live(slot))
            continue;
        info->threads += !slot->is_fiber;
        info->stray_ends += load_relaxed(&slot->stray_ends);
        info->too_deep += load_relaxed(&slot->too_deep);
        info->unended += load_relaxed(&slot->unended);
    }
}

int serialize_segment(struct segment *segment, const struct process_info *info, uint64_t now_ns,
                      enum detail detail, item_consumer consume, void *context)
{
    struct serializer serializer = {
        .segment = segment,
        .now_ns = now_ns,
        .name_count = (uint32_t)min_u64(load_relaxed(&segment->header->name_count),
                                        segment->geometry.name_capacity),
        .detail = detail == DETAIL_STACKS ? DETAIL_ALL : detail,
        .consume = consume,
        .context = context,
    };
    emit(&serializer, &(struct item){ITEM_PROCESS, .info = info});
    if (detail == DETAIL_INFO)
        return serializer.error;
    emit_names(&serializer);
    emit_kept_stack(&serializer, segment->header->crash_stack, STACK_CRASH);
    for (struct slot *slot = slot_first(segment); slot && segment_spend(segment, 8);
         slot = slot_at(segment, slot->next)) {
        uint32_t state = load_acquire(&slot->state); /* order(state) */
        if (state != SLOT_FREE && !serializer.error)
            emit_slot(&serializer, slot, state == SLOT_LIVE);
    }
    struct thread_group *group;
    for (uint32_t at = segment->header->groups; at && !serializer.error; at = group->next) {
        group = segment_at(segment, at);
        emit_thread(&serializer,
                    (struct item_thread){THREAD_ENDED, 0, group->threads, group->overhead_ns},
                    group->label);
        emit_tree(&serializer, &group->root, NULL);
    }
    emit_shared(&serializer);
    for (uint32_t name = NAME_OTHER; detail >= DETAIL_ALL && name < serializer.name_count; name++)
        emit_slow_calls(&serializer, name);
    emit_samples(&serializer);
    return serializer.error;
}
