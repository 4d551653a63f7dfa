/* The table of the kinds of sample. Callers: their sources, and all that shows samples. */
#pragma once

#include "core/util/base.h"

/* A kind's number is its row. Snapshots hold it, so the table grows only at its end. */
enum {
    SAMPLE_KIND_CPU,
    SAMPLE_KIND_WAIT,
    SAMPLE_KIND_IDLE,
    SAMPLE_KIND_FUNCTIONS,
    SAMPLE_KIND_ALLOC,
    SAMPLE_KIND_HEAP,
    SAMPLE_KINDS_MOST = 256
};

enum sample_unit { SAMPLE_UNIT_NS, SAMPLE_UNIT_BYTES };

struct sample_kind {
    const char *name;
    enum sample_unit unit;   /* of a sample's value */
    const char *pprof_route; /* NULL for a kind that no view shows by itself */
    bool is_shown_as_count;  /* its samples are all worth about the same, so views count them */
    bool is_level;           /* its values fall as well as rise, so a range has their growth */
};

/* It ends with a row that has no name. */
extern const struct sample_kind sample_kinds[];

/* For any number, since a snapshot may have kinds of a later release. */
static inline bool sample_kind_is_level(uint32_t kind)
{
    const struct sample_kind *row = sample_kinds;
    while (row->name && kind--)
        row++;
    return row->is_level;
}

static inline const char *sample_kind_unit(uint32_t kind, bool is_in_full)
{
    return sample_kinds[kind].unit == SAMPLE_UNIT_BYTES ? "bytes"
           : is_in_full                                 ? "nanoseconds"
                                                        : "ns";
}
