/* Parses and prints lengths, moments and ranges of time. Callers: options and views. */
#pragma once

#include "profile/profile.h"
#include "util/failure.h"

/* As 90s, 1h30m, 1.5 hours or "5 min". */
bool time_parse_duration(const char *text, uint64_t *ns);

/* Whether the text has the form of a duration or a moment, for joining a command line's words. */
bool time_is_readable(const char *text);

/* What the user wrote for a range of time; NULL for what they left out. */
struct time_range {
    const char *last, *from, *to;
};

static inline bool time_range_is_given(struct time_range when)
{
    return when.last || when.from || when.to;
}

/* Times without a zone are local. A range with no start has 0 there, and one that runs up to the
 * present ends at UINT64_MAX. */
bool time_range_resolve(struct time_range when, uint64_t now_unix_ns, struct interval *interval,
                        struct failure *failure);

struct time_text {
    char text[96];
};

/* In local time: 2026-03-01 12:30:45 CET, with milliseconds if `is_fine`. */
struct time_text time_show_moment(uint64_t unix_ns, bool is_fine);

/* As 2026-03-01 12:30:00 to 12:35:00 CET. */
struct time_text time_show_interval(struct interval interval);
