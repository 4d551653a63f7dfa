/* Judges what has changed from a profile's baseline to the profile, by scope or by sampled
 * function. Callers: `diff`. */
#pragma once

#include "request/request.h"

/* In the order of the rows. */
enum verdict { VERDICT_CHANGED, VERDICT_NEW, VERDICT_VANISHED, VERDICT_NOISE };

struct change {
    const struct name_table *scopes;
    uint32_t scope;
    const struct stats *before, *after; /* NULL where it was not called */
    enum column metric; /* that of the request, or what stands in where that cannot be judged */
    enum verdict verdict;
    bool has_risen, has_failed, keeps_growing;
    double size; /* among those of its verdict */
};

struct diff {
    const struct profile *before, *after;
    const struct request *request;
    struct stats *before_sums, *after_sums;
    uint64_t *before_errors, *after_errors; /* of samples, by name */
    bool has_rates;
    double before_scale, after_scale; /* of sums: 1, or for rates 1 over the seconds */
    double limit;                     /* the factor by which a rise fails, or 0 */
    ARRAY(struct change) changes;
    uint32_t failures, compared;
};

/* 0 or a negative errno. It is to be closed in any case. */
int changes_open(struct diff *diff, struct profile *profile, const struct request *request);
void changes_close(struct diff *diff);

/* Whether the request's limit has been passed. */
bool changes_have_failed(const struct diff *diff);

/* Of the rises that are shown as large and yet not judged to be, the largest; or NULL. */
const struct change *changes_find_doubt(const struct diff *diff);

/* What was compared on a side that has statistics, and whether that is for each second. */
double changes_value(const struct diff *diff, const struct change *change, bool is_after);
bool changes_is_rate(const struct diff *diff, const struct change *change);

/* Whether the metric is known on both sides. */
bool changes_are_known(const struct change *change, enum column metric);

/* What its sums are divided by for rates. */
uint64_t changes_length_ns(const struct profile *profile);
