/* A profile's slow calls and their timelines. Every `name` is an index into its name table.
 * Callers: views and the history. */
#pragma once

#include "core/format/items.h"
#include "profile/name_table.h"
#include "profile/tag.h"

struct range {
    uint32_t first, count;
};

struct slow_entry {
    struct item_slow is;
    struct tag tag;
    struct range tracks;    /* its own thread's, and then those of others */
    uint32_t cause, holder; /* ids of stacks */
    bool is_chosen;         /* while thinning */
};

struct slow_track {
    uint64_t tid;
    char name[LABEL_BYTES];
    struct range slices; /* by their starts */
};

/* All zero is empty. */
struct slow_calls {
    ARRAY(struct slow_entry) calls;
    ARRAY(struct slow_track) tracks;
    ARRAY(struct item_slice) slices;
};

/* Takes a slow call, track or slice that has come in order. False if memory is out. */
bool slow_calls_add(struct slow_calls *slows, const struct item *item);

/* Puts the calls slowest first, and drops repeats. */
void slow_calls_settle(struct slow_calls *slows);

/* Drops the calls that did not end in that time. */
void slow_calls_narrow(struct slow_calls *slows, uint64_t from_unix_ns, uint64_t to_unix_ns);

/* Patterns for the name and the tag, and a part of either. Each may be NULL. */
struct slow_filter {
    const char *name, *tag, *search;
};

/* A match is not idle, and passes the filter. The second drops all others. */
bool slow_calls_is_match(const struct name_entry *scope, struct tag tag, struct slow_filter filter);
void slow_calls_match(struct slow_calls *slows, const struct name_table *scopes,
                      struct slow_filter filter);

/* Once settled: keeps a small number, which has as many of the names as it can, the slowest, and
 * those with the most work of their own. */
void slow_calls_thin(struct slow_calls *slows, uint32_t most);

/* A call without tracks has an empty one. */
const struct slow_track *slow_calls_own_track(const struct slow_calls *slows,
                                              const struct slow_entry *call);

void slow_calls_free(struct slow_calls *slows);

/* Its enum precision. */
static inline uint64_t slow_calls_precision(const struct slow_entry *call)
{
    return call->is.flags & SLOW_TICK ? PRECISION_MASK : call->is.flags & SLOW_UNTIMED;
}
