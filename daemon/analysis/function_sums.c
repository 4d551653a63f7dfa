#include "analysis/function_sums.h"

#include "profile/books.h"
#include "profile/heap_books.h"

#include <math.h>

/* Where so many samples are due, there are none one time in twenty. */
#define UNSEEN_SAMPLES 3

static uint32_t name_of(const struct sample_node *node)
{
    return node->type >= SAMPLE_NODE_FRAME ? node->name : NAME_OTHER;
}

/* A function that replaces its blocks seems to grow by chance. Gives each total the variance of
 * that, which goes by the bytes that came and went, and those are at most what was allocated, or
 * twice what is resident. */
static void doubt_growth(const struct profile *profile, struct stats *sums, uint64_t interval)
{
    double resident_bytes = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++)
        resident_bytes += (double)profile->processes.at[i].resident_bytes;
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        if (node->samples && node->kind == SAMPLE_KIND_ALLOC)
            sums[name_of(node)].total_error.variance +=
                (double)node->value * (double)max_u64(node->value / node->samples, interval);
    }
    for (uint32_t i = 0; i < profile->names.list.count; i++) {
        double own = sums[i].self_error.variance;
        double churn = 2 * fmax(sums[i].total_error.variance - own, 0);
        if (resident_bytes > 0)
            churn = fmin(churn, 2 * resident_bytes * (double)interval);
        sums[i].total_error.variance = own + churn;
    }
}

static uint64_t error_of(const struct profile *profile, const struct sample_node *sum)
{
    if (sample_kinds[sum->kind].unit == SAMPLE_UNIT_BYTES)
        return heap_books_error(profile, sum);
    /* Waits that were not drawn by lot were measured. */
    return sum->kind == SAMPLE_KIND_CPU || BOOKS_SUM(profile, drawn_ns) ? books_error(profile, sum)
                                                                        : 0;
}

static uint64_t *errors_of(const struct profile *profile, uint32_t kind)
{
    struct sample_node *rows = calloc(profile->names.list.count, sizeof *rows);
    uint64_t *errors = rows ? calloc(profile->names.list.count, sizeof *errors) : NULL;
    for (uint32_t i = 0; errors && i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        struct sample_node *row = &rows[name_of(node)];
        if (node->kind != kind)
            continue;
        row->kind = node->kind;
        row->samples += node->samples;
        row->value += node->value;
        row->variance += node->variance;
    }
    for (uint32_t i = 0; errors && i < profile->names.list.count; i++)
        errors[i] = rows[i].samples ? error_of(profile, &rows[i]) : 0;
    free(rows);
    return errors;
}

struct stats *function_sums_make(const struct profile *profile, uint32_t kind, uint64_t **errors)
{
    *errors = errors_of(profile, kind);
    struct stats *sums = *errors ? calloc(profile->names.list.count, sizeof *sums) : NULL;
    /* A sample of the heap counts as all the blocks that it stands for. */
    uint64_t least_value =
        sample_kinds[kind].unit == SAMPLE_UNIT_BYTES ? heap_books_of(profile).interval_bytes : 0;
    for (uint32_t i = 0; sums && i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        struct stats *sum = &sums[name_of(node)];
        if (!node->samples || node->kind != kind)
            continue;
        sum->calls += node->samples;
        sum->total_ns = sum->self_ns += node->value;
        sum->self_error.variance +=
            node->variance
                ? (double)node->variance * KIB * KIB
                : (double)node->value * (double)max_u64(node->value / node->samples, least_value);
    }
    if (sums && sample_kind_is_level(kind))
        doubt_growth(profile, sums, least_value);
    return sums;
}

uint64_t function_sums_unseen(const struct profile *profile, uint32_t kind,
                              const struct stats *elsewhere)
{
    return books_remainder(profile, kind) +
           (kind == SAMPLE_KIND_CPU
                ? UNSEEN_SAMPLES * (elsewhere->self_ns / max_u64(elsewhere->calls, 1))
                : error_of(profile, &(struct sample_node){.kind = (uint8_t)kind}));
}
