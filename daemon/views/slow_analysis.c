#include "views/slow_analysis.h"

/* How many of the calls that were chosen last are looked at for one that holds the next. */
#define MOST_AROUND 256

bool timeline_usual_ns(const struct stats *sums, uint64_t scope, uint64_t *ns)
{
    bool is_known = stats_assigned_calls(&sums[scope]) != 0;
    *ns = is_known ? stats_percentile_ns(&sums[scope], 5000) : 0;
    return is_known;
}

static bool is_among_longest(const struct item_slice *all, uint32_t count, uint32_t at,
                             uint32_t most)
{
    uint32_t longer = 0;
    for (uint32_t i = 0; i < count && most < count; i++)
        longer += all[i].duration_ns > all[at].duration_ns ||
                  (all[i].duration_ns == all[at].duration_ns && i < at);
    return longer < most;
}

/* The threads that work for a span may do so at the same time. */
static uint32_t find_caller(const struct timeline *timeline, uint32_t at, bool is_span)
{
    const struct item_slice *call = &timeline->rows[at].is;
    while (--at && (timeline->rows[at].is.depth >= call->depth ||
                    (is_span && timeline->rows[at].is.tid != call->tid)))
        continue;
    return at;
}

/* A row that is among few calls of its name may itself be what is usual, so long ones count too. */
static uint64_t blame_ns(const struct timeline_row *row, const struct stats *sums)
{
    uint64_t usual_ns,
        own_ns = excess_u64(row->is.duration_ns, row->is.children_ns) + row->omitted_ns;
    timeline_usual_ns(sums, row->is.name, &usual_ns);
    return max_u64(min_u64(own_ns, excess_u64(row->is.duration_ns, usual_ns)), own_ns / 2);
}

void timeline_make(struct timeline *timeline, const struct profile *profile,
                   const struct stats *sums, const struct slow_entry *call, uint32_t most)
{
    struct range range = slow_calls_own_track(&profile->slows, call)->slices;
    struct timeline_row *rows = timeline->rows;
    bool is_span = profile->names.list.at[call->is.name].kind == NAME_SPAN;
    rows[0] = (struct timeline_row){
        {call->is.name, .duration_ns = call->is.duration_ns, .children_ns = call->is.children_ns},
        call->is.children_ns};
    timeline->count = 1;
    for (uint32_t i = 0; i < range.count; i++) {
        const struct item_slice *all = &profile->slows.slices.at[range.first];
        if (!is_among_longest(all, range.count, i, most))
            continue;
        rows[timeline->count] = (struct timeline_row){all[i], all[i].children_ns};
        struct timeline_row *caller = &rows[find_caller(timeline, timeline->count++, is_span)];
        caller->omitted_ns = excess_u64(caller->omitted_ns, all[i].duration_ns);
    }
    timeline->omitted_calls = excess_u64(call->is.calls, timeline->count - 1);
    timeline->omitted_ns = timeline->cause = 0;
    for (uint32_t i = 0; i < timeline->count; i++) {
        /* The time of a row's children is kept to 24 bits. */
        if (!timeline->omitted_calls || rows[i].omitted_ns <= rows[i].is.children_ns >> 23)
            rows[i].omitted_ns = 0;
        timeline->omitted_ns += rows[i].omitted_ns;
        if (blame_ns(&rows[i], sums) > blame_ns(&rows[timeline->cause], sums))
            timeline->cause = i;
    }
}

/* The outer call's duration lacks the probes' cost, so the inner one may seem to end after it. */
static bool lies_inside(const struct slow_calls *slows, const struct slow_entry *inner,
                        const struct slow_entry *outer)
{
    struct range range = slow_calls_own_track(slows, outer)->slices;
    uint64_t after_ns = inner->is.start_unix_ns - outer->is.start_unix_ns;
    for (uint32_t i = 0; i < range.count && inner->is.pid == outer->is.pid; i++) {
        const struct item_slice *slice = &slows->slices.at[range.first + i];
        if (slice->name == inner->is.name && slice->duration_ns == inner->is.duration_ns &&
            after_ns / 2 <= outer->is.duration_ns)
            return true;
    }
    return false;
}

/* One for each that is known: a stack, a wait, the lock's holder, and the holder's stack. A span
 * has none of them, since they belong to the threads that work for it. */
static uint32_t facts_of_cause(const struct profile *profile, const struct slow_entry *call)
{
    const struct stack_entry *cause = stacks_at(&profile->stacks, call->cause);
    return cause ? 1U + (cause->is.wait != 0) + (cause->is.holder_tid != 0) + (call->holder != 0)
                 : 0;
}

static bool knows_more(const struct profile *profile, const struct slow_entry *call,
                       const struct slow_entry *other)
{
    return facts_of_cause(profile, call) > facts_of_cause(profile, other);
}

void timeline_choose(const struct profile *profile, const struct slow_entry **chosen,
                     uint32_t *count, uint64_t limit, uint32_t of_one_name)
{
    const struct slow_calls *slows = &profile->slows;
    for (uint32_t i = 0; i < slows->calls.count && *count < limit; i++) {
        const struct slow_entry *call = &slows->calls.at[i];
        bool is_new = true;
        uint32_t namesakes = 0, at = (uint32_t)excess_u64(*count, MOST_AROUND);
        for (; is_new && at < *count; at++) {
            bool is_around = lies_inside(slows, chosen[at], call);
            bool is_same_stall = is_around || lies_inside(slows, call, chosen[at]);
            is_new =
                chosen[at] != call && (!is_same_stall || knows_more(profile, call, chosen[at]));
            /* Calls that were only seen stuck together tie, and the outer one tells more. */
            if (is_around && call->is.duration_ns == chosen[at]->is.duration_ns &&
                !knows_more(profile, chosen[at], call)) {
                chosen[at] = call;
                is_new = false;
            }
            namesakes += chosen[at]->is.name == call->is.name;
        }
        if (!is_new || namesakes >= of_one_name)
            continue;
        for (at = (*count)++; at && chosen[at - 1] > call; at--)
            chosen[at] = chosen[at - 1];
        chosen[at] = call;
    }
}

static uint32_t first_within(const struct slow_calls *slows, uint64_t duration_ns)
{
    uint32_t low = 0, high = slows->calls.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (slows->calls.at[middle].is.duration_ns > duration_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void note_repeat(const struct profile *profile, uint32_t *stand_ins, uint32_t outer,
                        uint32_t inner)
{
    const struct slow_entry *calls = profile->slows.calls.at;
    const struct tag *around = &calls[outer].tag, *own = &calls[inner].tag;
    bool is_inner_needed = own->length && (own->length != around->length ||
                                           memcmp(own->text, around->text, own->length) != 0);
    uint32_t repeat = is_inner_needed ? outer : inner, kept = is_inner_needed ? inner : outer;
    while (stand_ins[kept] != NONE)
        kept = stand_ins[kept];
    if (kept != repeat && stand_ins[repeat] == NONE && !(is_inner_needed && around->length) &&
        !knows_more(profile, &calls[repeat], &calls[kept]))
        stand_ins[repeat] = kept;
}

uint32_t *timeline_find_repeats(const struct profile *profile)
{
    const struct slow_calls *slows = &profile->slows;
    const struct slow_entry *calls = slows->calls.at;
    uint32_t count = slows->calls.count, *stand_ins = malloc((count + 1) * sizeof *stand_ins);
    if (stand_ins)
        memset(stand_ins, 0xff, (count + 1) * sizeof *stand_ins);
    for (uint32_t outer = 0; stand_ins && outer < count; outer++) {
        struct range range = slow_calls_own_track(slows, &calls[outer])->slices;
        for (uint32_t i = 0; i < range.count; i++) {
            const struct item_slice *slice = &slows->slices.at[range.first + i];
            if (slice->duration_ns < calls[outer].is.duration_ns / 2)
                continue;
            for (uint32_t inner = first_within(slows, slice->duration_ns);
                 inner < count && calls[inner].is.duration_ns == slice->duration_ns; inner++) {
                if (calls[inner].is.tid == (slice->tid ? slice->tid : calls[outer].is.tid) &&
                    lies_inside(slows, &calls[inner], &calls[outer]))
                    note_repeat(profile, stand_ins, outer, inner);
            }
        }
    }
    return stand_ins;
}

static uint64_t most_tagged_name(const struct profile *profile)
{
    uint32_t *counts = calloc(profile->names.list.count, sizeof *counts);
    uint64_t best = NAME_NONE;
    for (uint32_t i = 0; counts && i < profile->slows.calls.count; i++) {
        const struct slow_entry *call = &profile->slows.calls.at[i];
        bool is_span = profile->names.list.at[call->is.name].kind == NAME_SPAN;
        counts[call->is.name] += call->tag.length ? (is_span ? 8U : 2U) * SLOW_PLACES : 1U;
        best = counts[call->is.name] > counts[best] ? call->is.name : best;
    }
    free(counts);
    return best;
}

struct threshold timeline_threshold(const struct profile *profile)
{
    struct threshold threshold = {most_tagged_name(profile)};
    uint64_t works_ns[SLOW_WORK_RANKS + 1] = {0}, count = 0;
    bool has_waits = false;
    for (uint32_t i = 0; i < profile->slows.calls.count; i++) {
        const struct item_slow *call = &profile->slows.calls.at[i].is;
        if (call->name != threshold.name)
            continue;
        threshold.duration_ns = ++count == SLOW_RANKS ? call->duration_ns : threshold.duration_ns;
        has_waits |= call->blocked_ns != 0;
        uint32_t rank = SLOW_WORK_RANKS;
        for (; rank && works_ns[rank - 1] < item_slow_work_ns(call); rank--)
            works_ns[rank] = works_ns[rank - 1];
        works_ns[rank] = item_slow_work_ns(call);
    }
    threshold.work_ns = has_waits ? max_u64(works_ns[SLOW_WORK_RANKS - 1], SLOW_LEAST_WORK_NS) : 0;
    return threshold;
}
