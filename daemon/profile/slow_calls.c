#include "profile/slow_calls.h"

#include "core/util/glob.h"
#include "core/util/utf8.h"
#include "util/search.h"

/* What thinning allows for each call that it may keep. */
#define SLICES_A_CALL 14
#define WORK_PART 8

static bool comes_before(const struct item_slice *a, const struct item_slice *b)
{
    int order = compare_u64(b->early_ns, a->early_ns);
    order = order ? order : compare_u64(a->start_ns, b->start_ns);
    return order ? order < 0 : a->depth < b->depth;
}

bool slow_calls_add(struct slow_calls *slows, const struct item *item)
{
    if (item->type == ITEM_SLOW) {
        struct slow_entry *call = array_add(&slows->calls);
        if (call)
            *call = (struct slow_entry){item->slow, tag_of_item(item), {slows->tracks.count}};
        return call;
    }
    if (item->type == ITEM_TRACK) {
        struct slow_track *track = array_add(&slows->tracks);
        if (!track)
            return false;
        *track = (struct slow_track){item->track.tid, .slices = {slows->slices.count}};
        memcpy(track->name, item->text, utf8_clip(item->text, item->text_length, LABEL_BYTES - 1));
        slows->calls.at[slows->calls.count - 1].tracks.count++;
        return true;
    }
    struct item_slice *slice = array_add(&slows->slices);
    if (!slice)
        return false;
    for (uint32_t before = slows->tracks.at[slows->tracks.count - 1].slices.count++;
         before && comes_before(&item->slice, slice - 1); before--, slice--)
        *slice = slice[-1];
    *slice = item->slice;
    return true;
}

static int compare_identities(const struct item_slow *a, const struct item_slow *b)
{
    int order = compare_u64(b->duration_ns, a->duration_ns);
    order = order ? order : compare_u64(a->start_unix_ns, b->start_unix_ns);
    order = order ? order : compare_u64(a->name, b->name);
    order = order ? order : compare_u64(a->pid, b->pid);
    return order ? order : compare_u64(a->tid, b->tid);
}

/* Of two copies of a call, the later may have gained its tracks. */
static int compare_calls(const void *first, const void *second)
{
    const struct slow_entry *a = first, *b = second;
    int order = compare_identities(&a->is, &b->is);
    return order ? order : compare_u64(b->is.flags, a->is.flags);
}

/* What a thread did for a span is in its timeline already, and so are the calls around that. */
static bool is_in_timeline(const struct slow_calls *slows, const struct slow_entry *call,
                           const struct item_slice *other)
{
    struct range own = slow_calls_own_track(slows, call)->slices;
    uint64_t other_end_ns = excess_u64(other->start_ns + other->duration_ns, other->early_ns);
    for (uint32_t i = 0; i < own.count; i++) {
        const struct item_slice *slice = &slows->slices.at[own.first + i];
        uint64_t both_ns = excess_u64(min_u64(slice->start_ns + slice->duration_ns, other_end_ns),
                                      max_u64(slice->start_ns, other->start_ns));
        if (slice->tid == other->tid &&
            both_ns > min_u64(slice->duration_ns, other->duration_ns) / 2)
            return true;
    }
    return false;
}

/* Fibers on one thread are the exception, since each has calls of its own open. */
static void drop_own_work(struct slow_calls *slows, struct slow_entry *call)
{
    uint32_t kept = 1;
    for (uint32_t i = 1; i < call->tracks.count && !(call->is.flags & SLOW_IN_FIBER); i++) {
        struct slow_track *tracks = &slows->tracks.at[call->tracks.first], track = tracks[i];
        if (!track.slices.count)
            continue;
        struct item_slice *slices = &slows->slices.at[track.slices.first];
        track.slices.count = 0;
        for (uint32_t at = 0; at < tracks[i].slices.count; at++) {
            if (!is_in_timeline(slows, call, &slices[at]))
                slices[track.slices.count++] = slices[at];
        }
        if (track.slices.count)
            tracks[kept++] = track;
    }
    if (!(call->is.flags & SLOW_IN_FIBER))
        call->tracks.count = (uint32_t)min_u64(call->tracks.count, kept);
}

void slow_calls_settle(struct slow_calls *slows)
{
    struct slow_entry *calls = slows->calls.at;
    uint32_t kept = 0;
    if (calls)
        qsort(calls, slows->calls.count, sizeof *calls, compare_calls);
    for (uint32_t i = 0; calls && i < slows->calls.count; i++) {
        drop_own_work(slows, &calls[i]);
        if (!kept || compare_identities(&calls[kept - 1].is, &calls[i].is))
            calls[kept++] = calls[i];
    }
    slows->calls.count = kept;
}

void slow_calls_narrow(struct slow_calls *slows, uint64_t from_unix_ns, uint64_t to_unix_ns)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < slows->calls.count; i++) {
        const struct item_slow *call = &slows->calls.at[i].is;
        uint64_t end_ns = call->start_unix_ns + call->duration_ns;
        if (end_ns >= from_unix_ns && end_ns <= to_unix_ns)
            slows->calls.at[kept++] = slows->calls.at[i];
    }
    slows->calls.count = kept;
}

bool slow_calls_is_match(const struct name_entry *scope, struct tag tag, struct slow_filter filter)
{
    return scope->kind != NAME_IDLE &&
           (!filter.name || glob_matches(filter.name, scope->text, scope->length)) &&
           (!filter.tag || glob_matches(filter.tag, tag.text, tag.length) ||
            tag_is_cut_from(&tag, filter.tag)) &&
           (!filter.search || search_finds(filter.search, scope->text, scope->length) ||
            search_finds(filter.search, tag.text, tag.length) ||
            tag_is_cut_from(&tag, filter.search));
}

void slow_calls_match(struct slow_calls *slows, const struct name_table *scopes,
                      struct slow_filter filter)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < slows->calls.count; i++) {
        const struct slow_entry *call = &slows->calls.at[i];
        if (slow_calls_is_match(&scopes->list.at[call->is.name], call->tag, filter))
            slows->calls.at[kept++] = *call;
    }
    slows->calls.count = kept;
}

static uint32_t slices_of(const struct slow_calls *slows, const struct slow_entry *call)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < call->tracks.count; i++)
        count += slows->tracks.at[call->tracks.first + i].slices.count;
    return count;
}

/* Chooses up to that many by their work, of those for which that is not all their time. Gives how
 * many. */
static uint32_t choose_by_work(struct slow_calls *slows, uint32_t most)
{
    for (uint32_t count = 0;; count++) {
        struct slow_entry *best = NULL;
        for (uint32_t i = 0; i < slows->calls.count && count < most; i++) {
            struct slow_entry *call = &slows->calls.at[i];
            if (!call->is_chosen && call->is.blocked_ns &&
                item_slow_work_ns(&call->is) > (best ? item_slow_work_ns(&best->is) : 0))
                best = call;
        }
        if (!best)
            return count;
        best->is_chosen = true;
    }
}

/* A part of the room goes by work. The slowest calls fill it up to half, and the rest goes first to
 * names that have none. */
void slow_calls_thin(struct slow_calls *slows, uint32_t most)
{
    struct slow_entry *calls = slows->calls.at;
    uint64_t names[1024] = {0}; /* a bit for each, shared beyond 65,536 */
    uint32_t kept = choose_by_work(slows, most / WORK_PART), slices = 0;
    for (uint32_t round = 0; round < 3; round++) {
        uint32_t room = round ? most : most / 2;
        for (uint32_t i = 0; i < slows->calls.count && kept < room && slices < room * SLICES_A_CALL;
             i++) {
            uint64_t *word = &names[calls[i].is.name / 64 % COUNT_OF(names)];
            uint64_t bit = UINT64_C(1) << calls[i].is.name % 64;
            if (calls[i].is_chosen || (round == 1 && *word & bit))
                continue;
            *word |= bit;
            calls[i].is_chosen = true;
            slices += slices_of(slows, &calls[i]);
            kept++;
        }
    }
    for (uint32_t i = 0, at = 0; at < kept; i++) {
        if (calls[i].is_chosen) {
            calls[at] = calls[i];
            calls[at++].is_chosen = false;
        }
    }
    slows->calls.count = kept;
}

const struct slow_track *slow_calls_own_track(const struct slow_calls *slows,
                                              const struct slow_entry *call)
{
    static const struct slow_track empty;
    return call->tracks.count ? &slows->tracks.at[call->tracks.first] : &empty;
}

void slow_calls_free(struct slow_calls *slows)
{
    free(slows->calls.at);
    free(slows->tracks.at);
    free(slows->slices.at);
}
