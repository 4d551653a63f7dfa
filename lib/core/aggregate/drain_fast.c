#include "core/aggregate/drain_fast.h"

#include "core/aggregate/call_tree.h"
#include "core/shm/ring.h"
#include "core/slowlog/recent_calls.h"

/* Records come from another core's cache. */
#define PREFETCH_RECORDS 64
/* So much of a table lies within a copy's slack. A larger one is searched the long way. */
#define QUICK_TABLE_SLOTS (SEGMENT_SLACK_BYTES / 2 / sizeof(uint32_t))

/* The loop makes no calls, and has registers for its `cursor` alone. All else it reads from here
 * each time, which is cheaper than what compilers do when they run out. */
struct run {
    struct segment view;
    struct frame *frames, *deepest;
    const struct record *stop;
    struct call_rate *call_rates;
    uint32_t call_rate_mask, last_octave;
    const struct event *sift_event;
    uint64_t enter_ns, exit_ns;

    /* Ticks are converted for `span_ticks` from `from` on. */
    struct clock_pair from;
    uint64_t rate, span_ticks;

    const uint32_t *children; /* the table of the innermost call's node */
    uint32_t child_mask;
    struct frame *closed; /* of the call that the loop stopped after, if it had one */
};

struct cursor {
    const struct record *record;
    struct frame *top;
    struct event *event;
    uint64_t net_ns, since_ns; /* the last record's time: on the net clock, and since `from` */
};

enum stop {
    STOP_AT_RECORD,
    STOP_AT_TIME,      /* the record's ticks are outside the span */
    STOP_FOR_TRAIL,    /* it must hear of the last event */
    STOP_FOR_HISTOGRAM /* it may have to, and the duration is yet to be counted */
};

/* Keeps the compiler from holding on to what it has read. */
#define read_anew() program_order()

HOT_INLINE void note_children(struct run *run, const struct node *node)
{
    static const uint32_t none;
    uint32_t table = node->table;
    run->children = table ? tree_table_slot(&run->view, table, 0) : &none;
    run->child_mask = table ? (tree_table_slots(table) - 1) & (QUICK_TABLE_SLOTS - 1) : 0;
}

/* As net_clock_advance. Gives how far the net clock moved. */
HOT_INLINE uint64_t advance(const struct run *run, struct cursor *at, uint64_t since_ticks,
                            uint64_t cost_ns)
{
    uint64_t since_ns = since_ticks * run->rate >> 32;
    int64_t gap_ns = (int64_t)(since_ns - at->since_ns - cost_ns);
    uint64_t step_ns = gap_ns < 0 ? 0 : (uint64_t)gap_ns;
    at->since_ns = since_ns;
    at->net_ns += step_ns;
    return step_ns;
}

HOT_INLINE struct net_clock clock_at(const struct run *run, const struct cursor *at)
{
    return (struct net_clock){at->net_ns, run->from.ns + at->since_ns - at->net_ns};
}

HOT_INLINE void commit(struct slot *slot, uint64_t value)
{
    program_order();
    slot->commit = value;
    program_order();
}

/* What follows a call's commit. A kill here loses one histogram sample at most. Gives why the loop
 * must stop, or STOP_AT_RECORD. */
HOT_INLINE enum stop count_call(const struct run *run, struct slot *slot, struct cursor *at,
                                struct node *node, uint64_t duration_ns)
{
    slot->event_count++;
    at->event++;
    at->top->children_ns += duration_ns;
    struct call_rate *call_rate =
        &run->call_rates[word_name(at->record[-1].word) & run->call_rate_mask];
    call_rate->timed++;
    call_rate->timed_ns += duration_ns;
    uint32_t bucket = histogram_index(duration_ns);
    uint32_t cursor = tree_cached_octave(node, bucket);
    if (unlikely(cursor > run->last_octave))
        return STOP_FOR_HISTOGRAM;
    ((struct octave *)(void *)(run->view.base + (size_t)cursor * 8))
        ->counts[bucket % OCTAVE_BUCKETS]++;
    return unlikely(duration_ns >= call_rate->slow_ns) || unlikely(at->event == run->sift_event)
               ? STOP_FOR_TRAIL
               : STOP_AT_RECORD;
}

HOT_INLINE void note_extremes(struct node *node, uint64_t duration_ns)
{
    if (unlikely(duration_ns < node->min_ns))
        node->min_ns = duration_ns;
    if (unlikely(duration_ns > node->max_ns))
        node->max_ns = duration_ns;
}

/* Safe to repeat up to the commit. */
HOT_INLINE enum stop close_frame(const struct run *run, struct slot *slot, struct cursor *at,
                                 uint64_t since_ticks)
{
    const struct frame *frame = at->top--;
    advance(run, at, since_ticks, run->exit_ns);
    uint64_t duration_ns = at->net_ns - frame->start_net_ns;
    frame_log(frame, at->event, duration_ns);
    struct node *node = segment_node(&run->view, frame->node);
    node->calls = frame->calls_before + 1;
    node->timed_ns = frame->timed_before_ns + duration_ns;
    note_extremes(node, duration_ns);
    commit(slot, slot->commit + COMMIT_RECORD - 1);
    if (at->top == run->frames)
        slot->overhead_ns += frame_overhead_ns(frame, clock_at(run, at));
    enum stop stop = count_call(run, slot, at, node, duration_ns);
    return unlikely(at->top[1].flags) && stop == STOP_AT_RECORD ? STOP_FOR_TRAIL : stop;
}

/* Most calls have none inside them. Such a one needs no frame, only a note to undo it by. */
HOT_INLINE enum stop close_leaf(const struct run *run, struct slot *slot, struct cursor *at,
                                uint32_t child, struct node *node, uint64_t since_ticks)
{
    uint64_t start_ns = at->since_ns;
    slot->leaf.node = child;
    at->event->node = child;
    at->event->children_ns = 0;
    at->event->start_ns = run->from.ns + start_ns;
    read_anew();
    at->event->start_net_ns = at->net_ns;
    uint64_t duration_ns = advance(run, at, since_ticks, run->exit_ns);
    at->event->duration_ns = duration_ns;
    if (at->top == run->frames)
        slot->overhead_ns += excess_u64(at->since_ns - duration_ns, start_ns);

    slot->leaf.calls_before = node->calls;
    slot->leaf.timed_before_ns = node->timed_ns;
    program_order();
    uint64_t before = slot->leaf.commit = slot->commit;
    program_order();
    node->calls++;
    read_anew();
    node->timed_ns += duration_ns;
    note_extremes(node, duration_ns);
    commit(slot, before + 2 * COMMIT_RECORD);
    return count_call(run, slot, at, node, duration_ns);
}

HOT_INLINE bool may_enter(const struct run *run, const struct slot *slot, const struct frame *top,
                          uint64_t word)
{
    if (unlikely((word - WORD_ENTER) & WORD_KIND_MASK & ~WORD_MANUAL) ||
        unlikely(top >= run->deepest))
        return false;
    if (likely(!top->anchor || (int64_t)(word - top->anchor) < 0))
        return true;
    /* Not from the commit, which in a damaged segment any store may have hit. */
    uint32_t depth = (uint32_t)(top - run->frames);
    return frames_surviving(run->frames, depth, word, slot->stack_top) == depth;
}

static OUT_OF_LINE enum stop loop(struct run *run, struct slot *slot, struct cursor *cursor)
{
    struct cursor at = *cursor;
    enum stop stop = STOP_AT_RECORD;
    note_children(run, segment_node(&run->view, at.top->node));
    while (likely(at.record < run->stop)) {
        uint64_t word = at.record->word, since_ticks = at.record->ticks - run->from.ticks;
        __builtin_prefetch(at.record + PREFETCH_RECORDS);
        if (unlikely(since_ticks >= run->span_ticks)) {
            stop = STOP_AT_TIME;
            break;
        }
        if (word == at.top->quick_exit && likely(at.top != run->frames)) {
            at.record++;
            stop = close_frame(run, slot, &at, since_ticks);
            if (unlikely(stop)) {
                run->closed = at.top + 1;
                break;
            }
            note_children(run, segment_node(&run->view, at.top->node));
            continue;
        }
        if (unlikely(!may_enter(run, slot, at.top, word)))
            break;
        read_anew();
        uint32_t child = run->children[word_name(word) & run->child_mask];
        struct node *node = segment_node(&run->view, child);
        if (unlikely(!child || node->name != word_name(word))) {
            read_anew();
            child = tree_find(&run->view, segment_node(&run->view, at.top->node), word_name(word));
            node = segment_node(&run->view, child);
            if (!child)
                break;
        }
        advance(run, &at, since_ticks, run->enter_ns);
        read_anew();
        if (likely(++at.record < run->stop) && at.record->word == word_exit(word) &&
            likely((since_ticks = at.record->ticks - run->from.ticks) < run->span_ticks)) {
            at.record++;
            stop = close_leaf(run, slot, &at, child, node, since_ticks);
            if (unlikely(stop))
                break;
            continue;
        }
        read_anew();
        frame_open(++at.top, child, node, at.record[-1].word, clock_at(run, &at),
                   slot->event_count);
        commit(slot, slot->commit + COMMIT_RECORD + 1);
        note_children(run, node);
    }
    *cursor = at;
    return stop;
}

static void convert_from(struct run *run, struct cursor *at, struct clock_pair from,
                         uint64_t span_ticks)
{
    at->since_ns += run->from.ns - from.ns;
    run->from = from;
    run->span_ticks = span_ticks;
}

static void finish_call(struct segment *segment, struct slot *slot, struct run *run,
                        const struct cursor *at, enum stop stop)
{
    const struct event *event = at->event - 1;
    uint32_t bucket = histogram_index(event->duration_ns);
    struct octave *octave =
        stop == STOP_FOR_HISTOGRAM
            ? tree_octave(segment, segment_node(segment, event->node), bucket / OCTAVE_BUCKETS)
            : NULL;
    if (octave)
        octave->counts[bucket % OCTAVE_BUCKETS]++;
    uint32_t name = word_name(at->record[-1].word);
    if (run->closed || at->event == run->sift_event ||
        event->duration_ns >= run->call_rates[name & run->call_rate_mask].slow_ns)
        recent_after_close(segment, slot, run->closed, name);
    run->closed = NULL;
}

void drain_fast(struct segment *segment, struct slot *slot, const struct clock_window *window,
                uint32_t end)
{
    struct call_rate unwanted = {0};
    struct event unkept[RECENT_SIFT_EVENTS];
    const struct record *first = segment_at(segment, ring_tail(slot));
    struct cursor at = {
        .record = first,
        .top = slot_frames(segment, slot) + slot_depth(slot),
        .net_ns = slot->clock.net_ns,
        .since_ns = net_clock_last_ns(slot->clock) - window->from.ns,
    };
    struct run run = {
        .view = {.base = segment->base, .mask = segment->mask},
        .frames = slot_frames(segment, slot),
        .deepest = slot_frames(segment, slot) + slot_deepest(slot),
        .stop = at.record + (end - ring_tail(slot)) / sizeof *at.record,
        .call_rates = segment->call_rates ? segment->call_rates : &unwanted,
        .call_rate_mask = segment->call_rate_mask,
        .last_octave = segment->mask / 8,
        .enter_ns = slot->cost_ns.enter,
        .exit_ns = slot->cost_ns.exit,
        .from = window->from,
        .rate = window->rate,
        .span_ticks = window->quick_ticks,
    };
    slot->leaf.quick_from = ring_tail(slot);
    program_order();
    for (enum stop stop = STOP_AT_TIME; stop != STOP_AT_RECORD;) {
        uint64_t count = slot->event_count;
        at.event = slot->events ? (struct event *)recent_event(segment, slot, count)
                                : &unkept[count % RECENT_SIFT_EVENTS];
        run.sift_event = at.event + RECENT_SIFT_EVENTS - count % RECENT_SIFT_EVENTS;
        stop = loop(&run, slot, &at);
        if (stop != STOP_AT_TIME) {
            if (stop != STOP_AT_RECORD)
                finish_call(segment, slot, &run, &at, stop);
        } else if (at.record->ticks - window->from.ticks < window->quick_ticks) {
            convert_from(&run, &at, window->from, window->quick_ticks);
        } else {
            uint64_t ticks = at.record->ticks;
            convert_from(&run, &at, (struct clock_pair){ticks, clock_window_ns(window, ticks)}, 1);
        }
    }
    segment_spend(segment, (uint64_t)(at.record - first));
    slot->leaf.commit = 0;
    /* Were we stopped before this, the older clock would only take less overhead out. */
    slot->clock = clock_at(&run, &at);
    program_order();
    slot->leaf.quick_from = 0;
}
