/* Works out self and idle times, and makes each path hold its children. */
/* A caller and its callees are estimated from different calls, so the callees may come out longer.
 * Each side then gives way by as much as it is unsure, and what was measured in full stays. */
#include "profile/call_paths.h"

#include <math.h>

struct children {
    uint64_t total_ns, least_ns;
    struct uncertainty error;
};

/* The first of `path` and its later siblings that is no span. */
static uint32_t first_scope(const struct path *at, const struct name_table *scopes, uint32_t path)
{
    while (path != NONE && scopes->list.at[at[path].scope].kind == NAME_SPAN)
        path = at[path].next_sibling;
    return path;
}

#define EACH_CHILD(child, at, scopes, parent)                                              \
    for (uint32_t child = first_scope(at, scopes, (parent)->first_child); (child) != NONE; \
         (child) = first_scope(at, scopes, (at)[child].next_sibling))

static struct children sum_children(const struct path *at, const struct name_table *scopes,
                                    const struct path *parent)
{
    struct children sum = {0};
    EACH_CHILD (child, at, scopes, parent) {
        sum.total_ns += at[child].stats.total_ns;
        sum.least_ns += at[child].least_ns;
        uncertainty_add(&sum.error, at[child].stats.total_error, 1);
    }
    return sum;
}

static double spread_of(struct uncertainty error)
{
    return error.variance + error.bias_ns * error.bias_ns / 4;
}

/* Its children have been through this. */
static void raise_parent(struct path *path, struct children children)
{
    struct stats *stats = &path->stats;
    uint64_t over_ns = excess_u64(children.total_ns, stats->total_ns);
    double own = spread_of(stats->total_error), theirs = spread_of(children.error);
    /* It is known only from the calls inside it. */
    if (!path->depth || (!stats->total_ns && !stats_assigned_calls(stats))) {
        stats->total_ns = children.total_ns;
        stats->total_error = children.error;
    } else if (over_ns && own > 0) {
        uint64_t more_ns = min_u64(round_u64((double)over_ns * own / (own + theirs)), over_ns);
        stats->total_ns += more_ns;
        stats->timed_ns += more_ns;
    }
    stats->total_ns = max_u64(stats->total_ns, children.least_ns);
    path->least_ns = uncertainty_exists(stats->total_error) ? children.least_ns : stats->total_ns;
}

static uint64_t lower(struct path *path, double wanted_ns, uint64_t most_ns)
{
    uint64_t ns = min_u64(min_u64(round_u64(ceil(wanted_ns)), most_ns),
                          excess_u64(path->stats.total_ns, path->least_ns));
    path->stats.total_ns -= ns;
    path->stats.timed_ns = excess_u64(path->stats.timed_ns, ns);
    path->stats.watched_ns = min_u64(path->stats.watched_ns, path->stats.total_ns);
    return ns;
}

/* By how unsure each is; and what that leaves, by how much each can give. */
static void lower_children(struct path *at, const struct name_table *scopes,
                           const struct path *parent)
{
    struct children children = sum_children(at, scopes, parent);
    uint64_t over_ns = excess_u64(children.total_ns, parent->stats.total_ns), left_ns = over_ns;
    double spread = 0;
    if (!over_ns)
        return;
    EACH_CHILD (child, at, scopes, parent)
        spread += spread_of(at[child].stats.total_error);
    EACH_CHILD (child, at, scopes, parent)
        left_ns -= lower(&at[child],
                         (double)over_ns * spread_of(at[child].stats.total_error) / fmax(spread, 1),
                         left_ns);
    double part =
        (double)left_ns / (double)max_u64(parent->stats.total_ns + left_ns - children.least_ns, 1);
    EACH_CHILD (child, at, scopes, parent)
        left_ns -=
            lower(&at[child], part * (double)(at[child].stats.total_ns - at[child].least_ns) + 1,
                  left_ns);
}

static void derive(struct path *at, const struct name_table *scopes, struct path *path)
{
    struct stats *stats = &path->stats;
    enum name_kind kind = scopes->list.at[path->scope].kind;
    struct children children = sum_children(at, scopes, path);
    stats->self_ns = kind == NAME_SPAN ? 0 : excess_u64(stats->total_ns, children.total_ns);
    stats->self_error = kind == NAME_SPAN ? (struct uncertainty){0} : stats->total_error;
    uncertainty_add(&stats->self_error, children.error, 1);
    path->fitted_ns = uncertainty_exists(stats->self_error)
                          ? (int64_t)(stats->self_ns - (uint64_t)path->fitted_ns)
                          : 0;
    stats->idle_ns = kind == NAME_IDLE ? stats->self_ns : 0;
    stats->pauses = stats->own_pauses;
    EACH_CHILD (child, at, scopes, path) {
        stats->idle_ns += at[child].stats.idle_ns;
        stats_add_pauses(&stats->pauses, at[child].stats.pauses);
    }
}

void self_time_settle(struct paths *paths, const struct name_table *scopes)
{
    struct path *at = paths->list.at;
    /* Until `derive`, `fitted_ns` holds the self time as it came. */
    for (uint32_t i = 0; i < paths->list.count; i++)
        at[i].fitted_ns =
            (int64_t)(at[i].stats.total_ns - sum_children(at, scopes, &at[i]).total_ns);
    for (uint32_t i = paths->list.count; i-- > 0;)
        raise_parent(&at[i], sum_children(at, scopes, &at[i]));
    for (uint32_t i = 0; i < paths->list.count; i++)
        lower_children(at, scopes, &at[i]);
    for (uint32_t i = paths->list.count; i-- > 0;)
        derive(at, scopes, &at[i]);
}
