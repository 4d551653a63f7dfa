/* Works out from a slow call's timeline what is usual, what was left out, and the likeliest
 * cause. Callers: `slow`, the page and the trace export. */
#pragma once

#include "profile/profile.h"

struct timeline_row {
    struct item_slice is;
    uint64_t omitted_ns; /* of its own children that have no row */
};

struct timeline {
    struct timeline_row rows[MOST_SLICES + 1]; /* by start; the first is the slow call itself */
    uint32_t count;
    uint64_t omitted_calls, omitted_ns; /* all that have no row */
    uint32_t cause; /* the row whose own time is furthest above what is usual for it */
};

/* `sums` are by scope. Of the calls inside, the `most` longest get rows. */
void timeline_make(struct timeline *timeline, const struct profile *profile,
                   const struct stats *sums, const struct slow_entry *call, uint32_t most);

/* Adds to the chosen calls, which stay in order, the slowest that neither hold one of them nor lie
 * inside one, unless they know more of the cause than it does. */
void timeline_choose(const struct profile *profile, const struct slow_entry **chosen,
                     uint32_t *count, uint64_t limit, uint32_t of_one_name);

/* For each of the settled calls: the index of another that stands for the same stall, or NONE.
 * That is the outermost, or else the one that has the tag, but none that knows less of the cause.
 * NULL if memory is out. */
uint32_t *timeline_find_repeats(const struct profile *profile);

/* The median; false if no call of that name was timed. */
bool timeline_usual_ns(const struct stats *sums, uint64_t scope, uint64_t *ns);

/* What a call of one name had to take, or to have in work of its own, to be among those that are
 * kept whatever its neighbours in time. All zero if no name has had to drop one. */
struct threshold {
    uint64_t name, duration_ns, work_ns;
};

/* Once they are settled. It is of the name that has the most calls with tags; rather a span. */
struct threshold timeline_threshold(const struct profile *profile);
