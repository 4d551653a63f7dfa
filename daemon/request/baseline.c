#include "request/baseline.h"

/* A point of the history is taken a moment after the time that it is filed under. */
#define LAG_NS (150 * NS_PER_MS)

struct interval baseline_before(struct interval window, uint64_t now_unix_ns,
                                uint64_t covered_from_unix_ns)
{
    uint64_t length_ns = excess_u64(min_u64(window.to_unix_ns, now_unix_ns), window.from_unix_ns);
    uint64_t to_ns = covered_from_unix_ns > LAG_NS
                         ? min_u64(window.from_unix_ns, covered_from_unix_ns - LAG_NS)
                         : window.from_unix_ns;
    return (struct interval){max_u64(excess_u64(to_ns, length_ns), 1), to_ns};
}

bool baseline_check(struct request *diff, uint64_t now_unix_ns, struct failure *failure)
{
    if (diff->target_count > 2)
        return fail(failure, "bad_request", "`diff` compares two targets, not %u.",
                    diff->target_count);
    diff->diff.base_window = diff->window;
    if (time_range_is_given(diff->diff.base_range))
        return time_range_resolve(diff->diff.base_range, now_unix_ns, &diff->diff.base_window,
                                  failure);
    if (diff->target_count == 2)
        return true;
    diff->diff.base_window = baseline_before(diff->window, now_unix_ns, 0);
    return diff->window.from_unix_ns ||
           fail(failure, "bad_request",
                "`diff` needs two targets, or a window with a start, as in `ringprof diff "
                "old.ringprof new.ringprof` or `ringprof diff memcached --last 5m`.");
}

static struct request side_of(const struct request *diff, uint32_t target, struct interval window)
{
    struct request side = *diff;
    side.window = window;
    if (diff->target_count != 2)
        return side;
    side.targets[0] = diff->targets[target];
    side.target_count = 1;
    /* A file can be the baseline of a process's window. */
    if (request_target_kind(side.targets[0]) == TARGET_FILE &&
        request_target_kind(diff->targets[!target]) != TARGET_FILE)
        side.window = (struct interval){0};
    return side;
}

struct request baseline_later_side(const struct request *diff)
{
    return side_of(diff, 1, diff->window);
}

struct request baseline_earlier_side(const struct request *diff, uint64_t covered_from_unix_ns)
{
    struct interval base = diff->diff.base_window;
    uint64_t end_ns = base.to_unix_ns + base.to_unix_ns - base.from_unix_ns;
    bool is_just_before = !time_range_is_given(diff->diff.base_range) && diff->target_count != 2;
    return side_of(diff, 0,
                   is_just_before ? baseline_before(diff->window, end_ns, covered_from_unix_ns)
                                  : base);
}
