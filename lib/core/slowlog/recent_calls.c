#include "core/slowlog/recent_calls.h"

#include "core/shm/slab.h"
#include "core/shm/span_table.h"
#include "core/slowlog/causes.h"

#define CYCLE_NS (250 * NS_PER_MS)
/* What is shorter is too small a part of any call that has tracks. */
#define LATELY_LEAST_NS (TRACKS_LEAST_NS / 8)

struct slice recent_slice(const struct segment *segment, const struct slot *slot,
                          const struct event *event)
{
    const struct node *node = segment_node(segment, event->node);
    return (struct slice){event->start_ns,
                          event->duration_ns,
                          event->children_ns,
                          node->name,
                          slot_tid(slot),
                          (uint16_t)node->depth,
                          (uint16_t)(event->node & PRECISION_MASK)};
}

struct slice recent_open_slice(const struct segment *segment, const struct slot *slot,
                               uint32_t depth, uint64_t net_ns)
{
    const struct frame *frame = &slot_frames(segment, slot)[depth];
    uint64_t inside_ns = depth < slot_depth(slot) ? excess_u64(net_ns, frame[1].start_net_ns) : 0;
    return (struct slice){frame->start_ns,
                          excess_u64(net_ns, frame->start_net_ns),
                          (float)(frame->children_ns + inside_ns),
                          word_name(frame->word),
                          slot_tid(slot),
                          (uint16_t)depth,
                          SLICE_OPEN | (frame->word & WORD_LATE ? PRECISION_MASK : 0)};
}

/* Inside one thread, starts are on the net clock, so that durations nest. */
static struct slice net_slice(const struct segment *segment, const struct slot *slot,
                              const struct event *event)
{
    struct slice slice = recent_slice(segment, slot, event);
    slice.start_ns = event->start_net_ns;
    return slice;
}

static struct notes *notes_of(struct frame *frame)
{
    if (!(frame->flags & FRAME_NOTED)) {
        frame->notes = (struct notes){0};
        program_order();
        frame->flags |= FRAME_NOTED;
    }
    return &frame->notes;
}

static struct notes read_notes(const struct frame *frame)
{
    return frame && frame->flags & FRAME_NOTED ? frame->notes : (struct notes){0};
}

static void tag_frame(struct segment *segment, struct frame *frame, const char *text, uint8_t size)
{
    if (frame->flags & FRAME_FULL)
        return;
    struct notes *notes = notes_of(frame);
    if (notes->tag)
        size = tag_size_over(segment_at(segment, notes->tag), frame->tag_size, text, size);
    else
        notes->tag = slab_take(segment, TAG_BYTES, NEED_VITAL);
    frame->tag_size = size;
    if (notes->tag)
        memcpy(segment_at(segment, notes->tag), text, tag_kept_bytes(size));
}

void recent_tag(struct segment *segment, struct slot *slot, const char *text, uint8_t size)
{
    if (slot_depth(slot))
        tag_frame(segment, &slot_frames(segment, slot)[slot_depth(slot)], text, size);
}

const char *recent_own_tag(const struct segment *segment, const struct frame *frame, uint8_t *size)
{
    *size = read_notes(frame).tag ? frame->tag_size : 0;
    return segment_at(segment, read_notes(frame).tag);
}

void recent_add_pause(struct segment *segment, struct slot *slot, uint64_t ns, bool was_blocked)
{
    for (uint32_t depth = slot_depth(slot); depth; depth--) {
        struct notes *notes = notes_of(&slot_frames(segment, slot)[depth]);
        *(was_blocked ? &notes->blocked_ns : &notes->preempted_ns) += ns;
    }
}

void recent_keep_pause(struct slot *slot, uint64_t ns, bool was_blocked)
{
    uint64_t clock_ns = net_clock_last_ns(slot->clock);
    if (slot->untimed_pauses.clock_ns != clock_ns)
        slot->untimed_pauses.blocked_ns = slot->untimed_pauses.preempted_ns = 0;
    slot->untimed_pauses.clock_ns = clock_ns;
    *(was_blocked ? &slot->untimed_pauses.blocked_ns : &slot->untimed_pauses.preempted_ns) += ns;
}

static void move(uint64_t *from, uint64_t *to, uint64_t most)
{
    *to += min_u64(*from, most);
    *from = excess_u64(*from, most);
}

void recent_move_to_queue(struct segment *segment, struct slot *slot, uint64_t ns)
{
    for (uint32_t depth = slot_depth(slot); depth; depth--) {
        struct notes *notes = notes_of(&slot_frames(segment, slot)[depth]);
        move(&notes->blocked_ns, &notes->preempted_ns, ns);
    }
    move(&slot->untimed_pauses.blocked_ns, &slot->untimed_pauses.preempted_ns, ns);
}

void recent_take_pauses(const struct slot *slot, struct frame *frame)
{
    if (slot->untimed_pauses.clock_ns != frame->start_ns)
        return;
    notes_of(frame)->blocked_ns = slot->untimed_pauses.blocked_ns;
    notes_of(frame)->preempted_ns = slot->untimed_pauses.preempted_ns;
}

static bool read_current_span(const struct segment *segment, const struct slot *slot,
                              struct span *copy)
{
    uint64_t id = slot->current_span.span, state;
    return id && span_find(segment, id, &state) &&
           span_read(segment, (uint32_t)(id % span_capacity(segment)), copy);
}

/* A call without a tag has that of the innermost call around it, or else of its span. */
static void find_tag(const struct segment *segment, const struct slot *slot,
                     const struct frame *frame, struct slow_call *call)
{
    for (uint32_t depth = slot_depth(slot); depth && !read_notes(frame).tag; depth--)
        frame = &slot_frames(segment, slot)[depth];
    uint8_t size;
    const char *tag = recent_own_tag(segment, frame, &size);
    struct span span;
    if (!size && slot_depth(slot) >= slot->current_span.depth &&
        read_current_span(segment, slot, &span)) {
        tag = span.tag;
        size = span.tag_size;
    }
    slow_set_tag(call, tag, size);
}

static void gather(const struct segment *segment, const struct slot *slot,
                   const struct frame *closed, struct top_k *timeline)
{
    uint32_t count;
    const struct slice *sifted = top_k_slices(segment, read_notes(closed).longest, &count);
    for (uint32_t i = 0; i < count; i++)
        top_k_add(timeline, sifted[i]);
    for (uint64_t i = max_u64(closed->first_event, recent_first_event(slot));
         i < slot->event_count && i != slot->event_count - 1; i++)
        top_k_add(timeline, net_slice(segment, slot, recent_event(segment, slot, i)));
    for (uint32_t i = 0; i < timeline->count; i++) {
        struct slice *slice = &timeline->at[i];
        slice->start_ns = excess_u64(slice->start_ns, closed->start_net_ns);
        slice->depth = (uint16_t)excess_u64(slice->depth, slot_depth(slot) + 1);
    }
}

static void keep(struct segment *segment, const struct slot *slot, const struct frame *closed,
                 uint32_t name)
{
    const struct event *event = recent_event(segment, slot, slot->event_count - 1);
    struct slow_call call;
    bool is_untimed = event->node & PRECISION_UNTIMED, is_stall = event->node & PRECISION_TICK;
    /* Pauses that were spread over a pass say little of a short call, unless it was starved. */
    uint64_t grain_ns = read_notes(closed).preempted_ns > event->duration_ns / 2
                            ? segment->pause_grain_ns / 4
                            : segment->pause_grain_ns * 2;
    bool is_sampled = slot->is_sampled && is_untimed == is_stall &&
                      event->start_ns >= slot->sampled_from_ns &&
                      (segment->header->info.sampler != SAMPLER_TIMERS ||
                       (grain_ns && event->duration_ns >= grain_ns));
    segment_spend(
        segment,
        slot_depth(slot) / 16 +
            (closed ? min_u64(slot->event_count - closed->first_event, EVENTS_KEPT) / 8 : 0));
    call.timeline.count = 0;
    call.timeline.capacity = MOST_SLICES;
    if (closed)
        gather(segment, slot, closed, &call.timeline);
    call.is = (struct item_slow){
        .name = name,
        .tid = slot_tid(slot),
        .flags = (is_untimed ? SLOW_UNTIMED : 0) | (is_stall ? SLOW_TICK : 0) |
                 (is_sampled ? SLOW_SAMPLED : 0) | (slot->is_fiber ? SLOW_IN_FIBER : 0),
        .duration_ns = event->duration_ns,
        .children_ns = closed ? closed->children_ns : 0,
        .calls = closed ? excess_u64(slot->event_count - 1, closed->first_event) : 0,
        .blocked_ns = read_notes(closed).blocked_ns,
        .preempted_ns = read_notes(closed).preempted_ns,
    };
    if (segment->header->info.sampler == SAMPLER_TIMERS) {
        call.is.flags |= is_sampled ? SLOW_ROUGH : 0;
        call.is.preempted_ns = min_u64(call.is.preempted_ns, call.is.duration_ns);
        call.is.blocked_ns =
            min_u64(call.is.blocked_ns, call.is.duration_ns - call.is.preempted_ns);
    }
    call.start_ns = event->start_ns;
    find_tag(segment, slot, closed, &call);
    slot_label(slot, call.label);
    call.cause = call.holder = 0;
    causes_explain(segment, slot, &call);
    slow_keep(segment, &call);
}

void recent_forget(struct segment *segment, struct frame *frame)
{
    struct notes notes = read_notes(frame);
    frame->flags = 0;
    if (notes.tag)
        slab_free(segment, notes.tag, TAG_BYTES);
    top_k_free(segment, &notes.longest);
}

static void hand_up(struct segment *segment, const struct slot *slot, struct frame *closed)
{
    uint32_t count;
    const struct slice *sifted = top_k_slices(segment, read_notes(closed).longest, &count);
    struct frame *caller = &slot_frames(segment, slot)[slot_depth(slot)];
    for (uint32_t i = 0; i < count && slot_depth(slot); i++)
        top_k_offer(segment, &notes_of(caller)->longest, sifted[i]);
    recent_forget(segment, closed);
}

/* Of the slow calls' memory. Past it, only the longer or busier spans get a timeline. */
#define ANY_TIMELINE_PERCENT 20

/* The span, unless it is known not to be among the slowest. */
static struct span *span_if_of_interest(struct segment *segment, uint64_t id)
{
    uint64_t state;
    struct span *span = span_find(segment, id, &state);
    if (!span)
        return NULL;
    /* A new window would lower the threshold, but comes only after the spans that have ended by
     * then. */
    return state & SPAN_ENDED &&
                   span_duration_ns(span) < slow_least_ns(segment, load_relaxed(&span->name)) &&
                   (load_relaxed(&span->end_ns) + segment->header->unix_offset_ns) /
                           SLOW_WINDOW_NS <=
                       segment->header->slow_window
               ? NULL
               : span;
}

/* Whether the calls made for it are to be listed, and not only summed. After a backlog thousands
 * end in one pass, before any has raised the threshold. */
static bool span_gets_timeline(struct segment *segment, const struct span *span)
{
    if (span->longest || !(load_acquire(&span->state) & SPAN_ENDED)) /* order(span) */
        return true;
    uint64_t ns = span_duration_ns(span), work_ns = span->work_us * NS_PER_US;
    uint64_t spans = max_u64(segment->timeline_spans, 1);
    if (ns < slow_least_ns(segment, load_relaxed(&span->name)))
        return false;
    if (!slab_slow_is_under(segment, ANY_TIMELINE_PERCENT) && ns < segment->timeline_ns / spans &&
        work_ns < max_u64(segment->timeline_work_ns / spans, SLOW_LEAST_WORK_NS))
        return false;
    segment->timeline_spans++;
    segment->timeline_ns += ns;
    segment->timeline_work_ns += work_ns;
    return true;
}

static void give_to_span(struct segment *segment, const struct current_span *current_span,
                         struct span *span, struct slice slice, uint64_t start_net_ns)
{
    slice.start_ns = current_span->start_ns + (start_net_ns - current_span->start_net_ns);
    slice.depth = (uint16_t)excess_u64(slice.depth, current_span->depth);
    span->calls++;
    span->children_ns += slice.depth == 1 ? slice.duration_ns : 0;
    if (span_gets_timeline(segment, span))
        top_k_offer(segment, &span->longest, slice);
}

/* Gives the span, if it could still turn out slow. */
static struct span *serve_span(struct segment *segment, struct slot *slot)
{
    struct current_span *current_span = &slot->current_span;
    struct span *span =
        current_span->span ? span_if_of_interest(segment, current_span->span) : NULL;
    uint64_t first = max_u64(current_span->next_event, recent_first_event(slot)),
             end = slot->event_count;
    uint64_t work_ns = excess_u64(slot->clock.net_ns, current_span->start_net_ns);
    uint32_t given_us = current_span->work_us;
    current_span->next_event = end;
    current_span->work_us = (uint32_t)min_u64((work_ns + NS_PER_US - 1) / NS_PER_US, UINT32_MAX);
    program_order();
    if (span)
        span->work_us = (uint32_t)min_u64(
            span->work_us + excess_u64(current_span->work_us, given_us), UINT32_MAX);
    for (uint64_t i = first; span && i < end; i++) {
        const struct event *event = recent_event(segment, slot, i);
        struct slice slice = recent_slice(segment, slot, event);
        if (slice.depth > current_span->depth)
            give_to_span(segment, current_span, span, slice, event->start_net_ns);
        else
            current_span->depth = slice.depth - 1U;
    }
    return span;
}

void recent_serve_span(struct segment *segment, struct slot *slot)
{
    if (slot->current_span.span)
        serve_span(segment, slot);
}

void recent_set_current_span(struct segment *segment, struct slot *slot, uint64_t id)
{
    struct span *span = serve_span(segment, slot);
    struct frame *frames = slot_frames(segment, slot);
    struct span copy;
    /* Calls that began for the span keep its tag, though they outlast it. */
    if (slot_depth(slot) > slot->current_span.depth &&
        !read_notes(&frames[slot->current_span.depth + 1]).tag &&
        read_current_span(segment, slot, &copy) && copy.tag_size)
        tag_frame(segment, &frames[slot->current_span.depth + 1], copy.tag, copy.tag_size);
    uint32_t deepest = span ? slot_depth(slot) : 0;
    segment_spend(segment, excess_u64(deepest, slot->current_span.depth));
    for (uint32_t depth = deepest; depth > slot->current_span.depth; depth--)
        give_to_span(segment, &slot->current_span, span,
                     recent_open_slice(segment, slot, depth, slot->clock.net_ns),
                     frames[depth].start_net_ns);
    slot->current_span =
        (struct current_span){id, net_clock_last_ns(slot->clock), slot->clock.net_ns,
                              slot->event_count, slot_depth(slot)};
}

static uint64_t least_for(const struct segment *segment, const struct frame *around)
{
    return around ? top_k_least_ns(segment, read_notes(around).longest) : UINT64_MAX;
}

static uint64_t skip_short(const struct event *events, uint64_t first, uint64_t end,
                           uint64_t most_ns)
{
    const struct event *from = &events[first % EVENTS_KEPT], *at = from;
    const struct event *stop = from + min_u64(end - first, EVENTS_KEPT - first % EVENTS_KEPT);
    while (stop - at >= 4 && at[0].duration_ns <= most_ns && at[1].duration_ns <= most_ns &&
           at[2].duration_ns <= most_ns && at[3].duration_ns <= most_ns)
        at += 4;
    while (at < stop && at->duration_ns <= most_ns)
        at++;
    return first + (uint64_t)(at - from);
}

/* Sifts the events from `first` up to `end`, which lie inside the call `around`, or inside none. */
static void sift_part(struct segment *segment, struct slot *slot, struct frame *around,
                      uint64_t first, uint64_t end)
{
    const struct event *events = recent_event(segment, slot, 0);
    while (first < end) {
        uint64_t inner_ns = least_for(segment, around);
        uint64_t lately_ns = max_u64(top_k_least_ns(segment, slot->lately[0]), LATELY_LEAST_NS);
        uint64_t least_ns = min_u64(inner_ns, lately_ns - 1);
        first = skip_short(events, first, end, least_ns);
        if (first == end)
            return;
        const struct event *event = &events[first++ % EVENTS_KEPT];
        struct slice slice = recent_slice(segment, slot, event);
        if (event->duration_ns >= lately_ns &&
            load_relaxed(&segment_name(segment, slice.name)->kind) != NAME_IDLE)
            top_k_offer(segment, &slot->lately[0], slice);
        if (around && event->duration_ns > inner_ns)
            top_k_offer(segment, &notes_of(around)->longest, net_slice(segment, slot, event));
    }
}

/* The older half, which the next events will overwrite. */
static void sift(struct segment *segment, struct slot *slot)
{
    struct frame *frames = slot_frames(segment, slot);
    uint64_t first = recent_first_event(slot);
    uint64_t sifted = excess_u64(slot->event_count, RECENT_SIFT_EVENTS), end = sifted;
    serve_span(segment, slot);
    slot->sifted = sifted;
    program_order();
    for (uint32_t depth = slot_depth(slot); first < end; depth--) {
        uint64_t from = depth ? min_u64(max_u64(frames[depth].first_event, first), end) : first;
        sift_part(segment, slot, depth ? &frames[depth] : NULL, from, end);
        end = from;
    }
}

void recent_after_close(struct segment *segment, struct slot *slot, struct frame *closed,
                        uint32_t name)
{
    const struct event *event = recent_event(segment, slot, slot->event_count - 1);
    /* Of a short untimed call, no more is known than that a timed one was inside it. */
    bool is_unknown = closed && closed->word & WORD_LATE &&
                      !segment_is_stall(segment, event->duration_ns) &&
                      !(event->node & PRECISION_TICK);
    if (slot->events && !is_unknown &&
        slow_is_wanted(segment, name, event->duration_ns,
                       excess_u64(event->duration_ns, read_notes(closed).blocked_ns)))
        keep(segment, slot, closed, name);
    if (segment->call_rates)
        segment->call_rates[name & segment->call_rate_mask].slow_ns = slow_least_ns(segment, name);
    if (closed)
        hand_up(segment, slot, closed);
    if (slot->events && slot->event_count % RECENT_SIFT_EVENTS == 0)
        sift(segment, slot);
}

void recent_rotate(struct segment *segment, struct slot *slot)
{
    if (slot->drained.ns - slot->rotated_ns < CYCLE_NS)
        return;
    uint32_t last = slot->lately[0];
    slot->rotated_ns = slot->drained.ns;
    causes_forget(segment, slot,
                  slot_depth(slot) ? slot_frames(segment, slot)[1].start_ns
                                   : net_clock_last_ns(slot->clock));
    slot->lately[0] = 0;
    top_k_free(segment, &slot->lately[1]);
    slot->lately[1] = last;
}

void recent_release(struct segment *segment, struct slot *slot)
{
    recent_set_current_span(segment, slot, 0);
    causes_forget(segment, slot, UINT64_MAX);
    top_k_free(segment, &slot->lately[0]);
    top_k_free(segment, &slot->lately[1]);
}
