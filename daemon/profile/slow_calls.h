/* A profile's slow calls, with their timelines. Every `name` is a scope's index. */
#pragma once

#include "core/format/items.h"
#include "profile/name_table.h"

struct range {
    uint32_t first, count;
};

struct tag {
    uint32_t length;
    char text[TAG_BYTES]; /* any bytes */
};

struct slow {
    struct item_slow is;
    struct tag tag;
    struct range lanes; /* its own thread's, and then those of others */
    bool is_chosen;     /* while thinning */
};

struct slow_lane {
    uint64_t tid;
    char name[LABEL_BYTES];
    struct range passages; /* by their starts */
};

/* All zero is empty. */
struct slows {
    ARRAY(struct slow) calls;
    ARRAY(struct slow_lane) lanes;
    ARRAY(struct item_passage) passages;
};

struct tag slows_tag(const struct item *item);

/* Takes a slow call, lane or passage that has come in order. False if memory is out. */
bool slows_add(struct slows *slows, const struct item *item);

/* Puts the calls slowest first, and drops repeats. */
void slows_settle(struct slows *slows);

/* Drops the calls that did not end in that time. */
void slows_narrow(struct slows *slows, uint64_t from_unix_ns, uint64_t to_unix_ns);

/* Whether a call is not idle and matches the patterns that are given; and drops those that are not.
 */
bool slows_is_match(const struct scope *scope, struct tag tag, const char *name_pattern,
                    const char *tag_pattern);
void slows_match(struct slows *slows, const struct scopes *scopes, const char *name,
                 const char *tag);

/* Once settled: keeps a small number, which has as many of the names as it can, and the slowest. */
void slows_thin(struct slows *slows, uint32_t most);

/* A call without lanes has an empty one. */
const struct slow_lane *slows_own_lane(const struct slows *slows, const struct slow *call);

void slows_free(struct slows *slows);

/* Its enum precision. */
static inline uint64_t slows_precision(const struct slow *call)
{
    return call->is.flags & SLOW_TICK ? PRECISION_MASK : call->is.flags & SLOW_UNTIMED;
}
