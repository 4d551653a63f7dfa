#include "core/format/sample_kind.h"

const struct sample_kind sample_kinds[] = {
    [SAMPLE_KIND_CPU] = {"cpu", SAMPLE_UNIT_NS, "/debug/pprof/profile", .is_shown_as_count = true},
    [SAMPLE_KIND_WAIT] = {"wait", SAMPLE_UNIT_NS, "/debug/pprof/block"},
    [SAMPLE_KIND_IDLE] = {"idle", SAMPLE_UNIT_NS, "/debug/pprof/idle"},
    [SAMPLE_KIND_FUNCTIONS] = {"functions", SAMPLE_UNIT_NS},
    [SAMPLE_KIND_ALLOC] = {"alloc", SAMPLE_UNIT_BYTES, "/debug/pprof/allocs"},
    [SAMPLE_KIND_HEAP] = {"heap", SAMPLE_UNIT_BYTES, "/debug/pprof/heap", .is_level = true},
    {NULL},
};
