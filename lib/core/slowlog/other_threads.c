#include "core/slowlog/other_threads.h"

#include "core/shm/open_calls.h"
#include "core/slowlog/recent_calls.h"
#include "core/slowlog/slow_calls.h"

/* A track shows the calls that cover at least this part of the slow one. */
#define LEAST_PART 8
/* Passages looked at in one pass: a few milliseconds. */
#define MOST_STEPS 500000

struct search {
    struct segment *segment;
    uint64_t steps;
    uint64_t start_ns, end_ns;
    struct track track;
    double likeness; /* of the track's best call: the time that both took, of that of either */
};

static uint64_t overlap_ns(const struct search *search, const struct slice *slice)
{
    return excess_u64(min_u64(slice->start_ns + slice->duration_ns, search->end_ns),
                      max_u64(slice->start_ns, search->start_ns));
}

/* In a deep stack, the inner calls say more. */
static bool says_less(const struct search *search, const struct slice *a, const struct slice *b)
{
    uint64_t first_ns = overlap_ns(search, a), second_ns = overlap_ns(search, b);
    if (max_u64(first_ns, second_ns) / 2 > min_u64(first_ns, second_ns))
        return first_ns < second_ns;
    return a->depth < b->depth;
}

static void consider(struct search *search, struct slice slice)
{
    struct track *track = &search->track;
    uint64_t both_ns = overlap_ns(search, &slice), slow_ns = search->end_ns - search->start_ns;
    search->steps++;
    if (both_ns < slow_ns / LEAST_PART ||
        load_relaxed(&segment_name(search->segment, slice.name)->kind) == NAME_IDLE)
        return;
    double likeness = (double)both_ns / (double)max_u64(slow_ns + slice.duration_ns - both_ns, 1);
    search->likeness = likeness > search->likeness ? likeness : search->likeness;
    if (track->count < TRACK_SLICES) {
        track->at[track->count++] = slice;
        return;
    }
    struct slice *least = track->at;
    for (uint32_t i = 1; i < TRACK_SLICES; i++)
        least = says_less(search, &track->at[i], least) ? &track->at[i] : least;
    if (says_less(search, least, &slice))
        *least = slice;
}

static void look_at(struct search *search, const struct slot *slot)
{
    const struct segment *segment = search->segment;
    struct net_clock clock = slot->clock;
    search->track.count = 0;
    search->likeness = 0;
    search->steps++;
    net_clock_advance(&clock, slot->drained.ns, 0);
    struct open_calls open;
    open_calls_read(segment, slot, &open);
    search->steps += open_calls_cost(slot);
    uint64_t stall_ns = open_calls_stall_ns(segment, slot, &open, slot->drained.ns);
    for (uint32_t i = 0; stall_ns && i < open.untimed_count; i++)
        consider(search, (struct slice){slot->drained.ns - stall_ns, stall_ns,
                                        i + 1 < open.untimed_count ? (float)stall_ns : 0,
                                        word_name(open.untimed[i]), slot_tid(slot),
                                        (uint16_t)(open.depth + 1 + i),
                                        SLICE_OPEN | (unsigned)PRECISION_MASK});
    for (uint32_t depth = open.depth; depth; depth--)
        consider(search, recent_open_slice(segment, slot, depth, clock.net_ns));
    for (uint64_t i = slot->event_count; i != recent_first_event(slot); i--) {
        const struct event *event = recent_event(segment, slot, i - 1);
        /* They are in the order of their ends, but a caller's duration lacks the probes' cost. */
        if (event->start_ns + event->duration_ns < search->start_ns && event->children_ns == 0)
            return;
        consider(search, recent_slice(segment, slot, event));
    }
    for (size_t list = 0; list < COUNT_OF(slot->lately); list++) {
        uint32_t count;
        const struct slice *slices = top_k_slices(segment, slot->lately[list], &count);
        for (uint32_t i = 0; i < count; i++)
            consider(search, slices[i]);
    }
}

static bool is_own(const struct search *search, const struct slot *slot,
                   const struct item_slow *call)
{
    for (uint32_t i = 0; i < search->track.count; i++) {
        const struct slice *slice = &search->track.at[i];
        if (slot->is_fiber && call->flags & SLOW_IN_FIBER && slice->start_ns == search->start_ns &&
            slice->duration_ns == call->duration_ns)
            return true;
    }
    return !slot->is_fiber && slot->tid == call->tid && !(call->flags & SLOW_IN_FIBER) &&
           load_relaxed(&segment_name(search->segment, (uint32_t)call->name)->kind) != NAME_SPAN;
}

static int find_tracks(void *context, const struct item_slow *call, uint64_t start_ns,
                       struct track tracks[MOST_TRACKS])
{
    struct search *search = context;
    double likenesses[MOST_TRACKS];
    int count = 0;
    search->start_ns = start_ns;
    search->end_ns = start_ns + call->duration_ns;
    for (const struct slot *slot = slot_first(search->segment); slot;
         slot = slot_at(search->segment, slot->next)) {
        if (++search->steps > MOST_STEPS)
            return -1;
        if (!slot_is_live(slot))
            continue;
        look_at(search, slot);
        if (!search->track.count || is_own(search, slot, call))
            continue;
        search->track.tid = slot_tid(slot);
        slot_label(slot, search->track.label);
        int at = count < MOST_TRACKS ? count++ : MOST_TRACKS;
        for (; at && likenesses[at - 1] < search->likeness; at--) {
            if (at < MOST_TRACKS) {
                tracks[at] = tracks[at - 1];
                likenesses[at] = likenesses[at - 1];
            }
        }
        if (at < MOST_TRACKS) {
            tracks[at] = search->track;
            likenesses[at] = search->likeness;
        }
    }
    return count;
}

void other_threads_add(struct segment *segment, uint64_t until_ns)
{
    slow_complete(segment, until_ns, find_tracks, &(struct search){segment});
}
