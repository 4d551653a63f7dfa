#include "export/trace_nesting.h"

struct end {
    uint64_t true_ns, drawn_ns;
};

static int compare_slices(const void *first, const void *second)
{
    const struct trace_slice *a = first, *b = second;
    if (a->tid != b->tid)
        return compare_u64(a->tid, b->tid);
    if (a->start_unix_ns != b->start_unix_ns)
        return compare_u64(a->start_unix_ns, b->start_unix_ns);
    return a->depth != b->depth ? compare_u64(a->depth, b->depth)
                                : compare_u64(a->duration_ns, b->duration_ns);
}

bool trace_nest(struct trace_slice *slices, uint32_t count)
{
    struct end *callers = calloc(count + 1, sizeof *callers);
    if (!callers)
        return false;
    qsort(slices, count, sizeof *slices, compare_slices);
    uint32_t open = 0;
    uint64_t earliest_ns = 0;
    for (struct trace_slice *slice = slices; slice < slices + count; slice++) {
        if (slice > slices && slice->tid != slice[-1].tid)
            earliest_ns = open = 0;
        uint64_t start_ns = slice->start_unix_ns, end_ns = start_ns + slice->duration_ns;
        while (open && (callers[open - 1].true_ns <= start_ns ||
                        callers[open - 1].drawn_ns <= max_u64(start_ns, earliest_ns)))
            earliest_ns = max_u64(earliest_ns, callers[--open].drawn_ns + 1);
        earliest_ns = slice->start_unix_ns = max_u64(start_ns, earliest_ns);
        uint64_t drawn_ns = open ? min_u64(end_ns, callers[open - 1].drawn_ns - 1) : end_ns;
        slice->duration_ns = excess_u64(drawn_ns, earliest_ns);
        callers[open++] = (struct end){end_ns, earliest_ns + slice->duration_ns};
    }
    free(callers);
    return true;
}
