#include "profile/slow_calls.h"

#include "core/util/glob.h"
#include "core/util/utf8.h"

#include <stdlib.h>
#include <string.h>

/* What thinning allows for each call that it may keep. */
#define PASSAGES_A_CALL 14

struct tag slows_tag(const struct item *item)
{
    struct tag tag = {(uint32_t)text_clip(item->text, item->text_length, TAG_BYTES)};
    if (tag.length)
        memcpy(tag.text, item->text, tag.length);
    return tag;
}

static bool comes_before(const struct item_passage *a, const struct item_passage *b)
{
    int order = compare_u64(b->early_ns, a->early_ns);
    order = order ? order : compare_u64(a->start_ns, b->start_ns);
    return order ? order < 0 : a->depth < b->depth;
}

bool slows_add(struct slows *slows, const struct item *item)
{
    if (item->type == ITEM_SLOW) {
        struct slow *call = array_add(&slows->calls);
        if (call)
            *call = (struct slow){item->slow, slows_tag(item), {slows->lanes.count}};
        return call;
    }
    if (item->type == ITEM_LANE) {
        struct slow_lane *lane = array_add(&slows->lanes);
        if (!lane)
            return false;
        *lane = (struct slow_lane){item->lane.tid, .passages = {slows->passages.count}};
        memcpy(lane->name, item->text, text_clip(item->text, item->text_length, LABEL_BYTES - 1));
        slows->calls.at[slows->calls.count - 1].lanes.count++;
        return true;
    }
    struct item_passage *passage = array_add(&slows->passages);
    if (!passage)
        return false;
    for (uint32_t before = slows->lanes.at[slows->lanes.count - 1].passages.count++;
         before && comes_before(&item->passage, passage - 1); before--, passage--)
        *passage = passage[-1];
    *passage = item->passage;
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

/* Of two copies of a call, the later may have gained its lanes. */
static int compare_calls(const void *first, const void *second)
{
    const struct slow *a = first, *b = second;
    int order = compare_identities(&a->is, &b->is);
    return order ? order : compare_u64(b->is.flags, a->is.flags);
}

/* A thread that worked for a span is in its timeline already. */
static bool is_in_timeline(const struct slows *slows, const struct slow *call,
                           const struct slow_lane *lane)
{
    struct range own = slows_own_lane(slows, call)->passages;
    for (uint32_t i = 0; i < own.count && lane->passages.count; i++) {
        const struct item_passage *a = &slows->passages.at[own.first + i];
        const struct item_passage *b = &slows->passages.at[lane->passages.first];
        if (a->tid == b->tid && a->name == b->name && a->duration_ns == b->duration_ns)
            return true;
    }
    return false;
}

static void drop_own_lanes(struct slows *slows, struct slow *call)
{
    uint32_t kept = 1;
    for (uint32_t i = 1; i < call->lanes.count; i++) {
        struct slow_lane *lanes = &slows->lanes.at[call->lanes.first];
        if (!is_in_timeline(slows, call, &lanes[i]))
            lanes[kept++] = lanes[i];
    }
    call->lanes.count = (uint32_t)min_u64(call->lanes.count, kept);
}

void slows_settle(struct slows *slows)
{
    struct slow *calls = slows->calls.at;
    uint32_t kept = 0;
    if (calls)
        qsort(calls, slows->calls.count, sizeof *calls, compare_calls);
    for (uint32_t i = 0; calls && i < slows->calls.count; i++) {
        drop_own_lanes(slows, &calls[i]);
        if (!kept || compare_identities(&calls[kept - 1].is, &calls[i].is))
            calls[kept++] = calls[i];
    }
    slows->calls.count = kept;
}

void slows_narrow(struct slows *slows, uint64_t from_unix_ns, uint64_t to_unix_ns)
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

bool slows_is_match(const struct scope *scope, struct tag tag, const char *name_pattern,
                    const char *tag_pattern)
{
    return scope->kind != NAME_IDLE &&
           (!name_pattern || text_matches(name_pattern, scope->text, scope->length)) &&
           (!tag_pattern || text_matches(tag_pattern, tag.text, tag.length));
}

void slows_match(struct slows *slows, const struct scopes *scopes, const char *name,
                 const char *tag)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < slows->calls.count; i++) {
        const struct slow *call = &slows->calls.at[i];
        if (slows_is_match(&scopes->list.at[call->is.name], call->tag, name, tag))
            slows->calls.at[kept++] = *call;
    }
    slows->calls.count = kept;
}

static uint32_t passages_of(const struct slows *slows, const struct slow *call)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < call->lanes.count; i++)
        count += slows->lanes.at[call->lanes.first + i].passages.count;
    return count;
}

/* Half of the room goes to the slowest calls, and the rest first to names that have none. */
void slows_thin(struct slows *slows, uint32_t most)
{
    struct slow *calls = slows->calls.at;
    uint64_t names[1024] = {0}; /* a bit for each, shared beyond 65,536 */
    uint32_t kept = 0, passages = 0;
    for (uint32_t round = 0; round < 3; round++) {
        uint32_t room = round ? most : most / 2;
        for (uint32_t i = 0;
             i < slows->calls.count && kept < room && passages < room * PASSAGES_A_CALL; i++) {
            uint64_t *word = &names[calls[i].is.name / 64 % COUNT_OF(names)];
            uint64_t bit = UINT64_C(1) << calls[i].is.name % 64;
            if (calls[i].is_chosen || (round == 1 && *word & bit))
                continue;
            *word |= bit;
            calls[i].is_chosen = true;
            passages += passages_of(slows, &calls[i]);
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

const struct slow_lane *slows_own_lane(const struct slows *slows, const struct slow *call)
{
    static const struct slow_lane empty;
    return call->lanes.count ? &slows->lanes.at[call->lanes.first] : &empty;
}

void slows_free(struct slows *slows)
{
    free(slows->calls.at);
    free(slows->lanes.at);
    free(slows->passages.at);
}
