#include "core/aggregate/span_stats.h"

#include "core/aggregate/call_tree.h"
#include "core/aggregate/estimate.h"
#include "core/shm/span_table.h"
#include "core/slowlog/slow_calls.h"

static void keep(struct segment *segment, const struct span *span, const struct span *copy)
{
    struct slow_call call;
    const struct slice *slices = top_k_slices(segment, span->longest, &call.timeline.count);
    for (uint32_t i = 0; i < call.timeline.count; i++) {
        call.timeline.at[i] = slices[i];
        call.timeline.at[i].start_ns = excess_u64(slices[i].start_ns, copy->start_ns);
    }
    call.is = (struct item_slow){copy->name,
                                 copy->tid,
                                 span->work_us ? SLOW_RESUMED : 0,
                                 .duration_ns = span_duration_ns(span),
                                 .children_ns = span->children_ns,
                                 .calls = span->calls,
                                 .blocked_ns =
                                     excess_u64(span_duration_ns(span), span->work_us * NS_PER_US)};
    call.cause = call.holder = 0;
    call.start_ns = copy->start_ns;
    slow_set_tag(&call, copy->tag, copy->tag_size);
    call.label[0] = '\0';
    for (const struct slot *slot = slot_first(segment); slot && segment_spend(segment, 1);
         slot = slot_at(segment, slot->next)) {
        if (slot_is_live(slot) && !slot->is_fiber && slot->tid == copy->tid) {
            slot_label(slot, call.label);
            break;
        }
    }
    slow_keep(segment, &call);
}

static void count(struct segment *segment, struct span *span, const struct span *copy)
{
    struct header *header = segment->header;
    uint64_t ns = span_duration_ns(span);
    uint32_t at = tree_child(segment, &header->spans, copy->name, false);
    /* The `(other)` of spans would be taken for a scope. */
    struct node *node =
        at && copy->name >= NAME_FIRST_FREE && segment_node(segment, at)->name == copy->name
            ? segment_node(segment, at)
            : NULL;
    uint64_t *untimed = &segment_name(segment, copy->name)->untimed_by_collector;
    uint32_t weight = segment_is_stalled_span(segment, ns) ? 1 : copy->stands_for + 1U;
    journal_note(segment, &span->counted, copy->state);
    if (node) {
        estimate_add(segment, node, (struct estimated_call){ns, weight});
    } else {
        journal_note(segment, untimed, *untimed + 1);
        journal_commit(segment);
    }
    segment_note_call_rate(segment, copy->name, ns);
    segment->timed_spans++;
    if (slow_is_wanted(segment, copy->name, ns, span->work_us * NS_PER_US))
        keep(segment, span, copy);
}

/* False if the span has to wait for the next pass. */
static bool take(struct segment *segment, uint32_t position, uint64_t until_ns)
{
    struct span *span = span_at(segment, position), copy;
    uint64_t state = load_acquire(&span->state); /* order(span) */
    if (!(state & SPAN_ENDED))
        return true;
    if (state & SPAN_BUSY || load_relaxed(&span->end_ns) > until_ns)
        return false;
    if (span_read(segment, position, &copy))
        count(segment, span, &copy);
    top_k_free(segment, &span->longest);
    span->children_ns = span->calls = span->work_us = 0;
    segment->header->spans_gone++;
    /* order(span): release, or the next span could overwrite what we are still reading. */
    store_release(&span->state, state & ~(uint64_t)SPAN_STATES);
    return true;
}

/* It counts as untimed, and its end will have no effect. */
static bool give_up(struct segment *segment, uint32_t position, const struct span *copy)
{
    if (!span_cancel_at(segment, position, copy->state))
        return false;
    segment_name(segment, copy->name)->untimed_by_collector++;
    take(segment, position, 0);
    return true;
}

void span_stats_give_up_all(struct segment *segment)
{
    struct span copy;
    for (uint32_t position = 0; span_table_at(segment) && position < span_capacity(segment);
         position++) {
        if (span_read(segment, position, &copy))
            give_up(segment, position, &copy);
    }
}

/* On those that began before the mean of all starts. */
static void give_up_on_oldest(struct segment *segment, uint64_t begun)
{
    struct span copy;
    uint32_t open = 0, used = 0;
    double sum_ns = 0;
    for (uint32_t position = 0; position < span_capacity(segment); position++) {
        used += (load_relaxed(&span_at(segment, position)->state) & SPAN_STATES) != 0;
        if (span_read(segment, position, &copy) && !(copy.state & SPAN_CLOSING)) {
            open++;
            sum_ns += (double)copy.start_ns;
        }
    }
    segment->header->spans_gone = excess_u64(begun, used);
    for (uint32_t position = 0;
         open > span_capacity(segment) / 4 * 3 && position < span_capacity(segment); position++) {
        if (span_read(segment, position, &copy) && (double)copy.start_ns * open <= sum_ns)
            segment->header->info.unended_spans += give_up(segment, position, &copy);
    }
}

void span_stats_count(struct segment *segment, uint64_t until_ns)
{
    struct header *header = segment->header;
    for (uint32_t first = 0; span_table_at(segment) && first < span_capacity(segment);
         first += 64) {
        /* The marks go first, since a span that we free may end again. */
        uint64_t bits = span_take_ended(segment, first);
        for (; bits && segment_spend(segment, 1); bits &= bits - 1) {
            uint32_t position = first + (uint32_t)__builtin_ctzll(bits);
            if (!take(segment, position, until_ns))
                span_mark_ended(segment, position);
        }
    }
    segment->timeline_spans = segment->timeline_ns = segment->timeline_work_ns = 0;
    uint64_t begun = load_relaxed(&header->spans_begun);
    if (span_table_at(segment) &&
        excess_u64(begun, header->spans_gone) > span_capacity(segment) / 4 * 3 &&
        begun - header->spans_reviewed >= span_capacity(segment) / 8) {
        header->spans_reviewed = begun;
        give_up_on_oldest(segment, begun);
    }
}
