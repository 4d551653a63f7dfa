#include "profile/estimates.h"

#include <math.h>

/* What is unknown of a PARTIAL_ESTIMATED function, as a part of its calls and of their time. */
#define PARTIAL_CALLS_BIAS 0.05
#define PARTIAL_TIME_BIAS 0.5

/* One name's paths in the threads at hand. */
struct pool {
    uint64_t counted;  /* untimed calls, exactly */
    uint64_t weighted; /* the same by the weights */
    struct weights sums;
    double wanted, wanted_so_far; /* the untimed calls that the paths would have, before rounding */
    uint64_t assigned, taken;     /* given to paths, and taken from `(untimed)` */
};

/* Which names a pass is about. Those of spans and of PARTIAL_ESTIMATED functions are counted in one
 * thread and timed in another, so they are assigned for a whole process at once. */
enum stage { STAGE_THREAD, STAGE_PROCESS, STAGE_MERGED };

struct pass {
    struct profile *profile;
    struct pool *pools; /* by scope */
    enum stage stage;
    struct range threads; /* of one process */
};

typedef void step(const struct pass *pass, struct pool *pool, struct path *path);

static void each_in_tree(const struct pass *pass, struct paths *paths, uint32_t base, step *take)
{
    for (uint32_t at = base; (at = paths_next(paths, at)) != NONE;) {
        struct path *path = &paths->list.at[at];
        const struct name_entry *scope = &pass->profile->names.list.at[path->scope];
        enum stage stage = scope->kind == NAME_SPAN || scope->partial == PARTIAL_ESTIMATED
                               ? STAGE_PROCESS
                               : STAGE_THREAD;
        if (pass->stage == stage || pass->stage == STAGE_MERGED)
            take(pass, &pass->pools[path->scope], path);
    }
}

static void each_path(const struct pass *pass, step *take)
{
    struct profile *profile = pass->profile;
    if (pass->stage == STAGE_MERGED)
        each_in_tree(pass, &profile->merged, 0, take);
    for (uint32_t i = 0; i < pass->threads.count; i++)
        each_in_tree(pass, &profile->by_thread, profile->threads.at[pass->threads.first + i].base,
                     take);
}

static void gather(const struct pass *pass, struct pool *pool, struct path *path)
{
    /* Once they have been assigned, calls are no longer under `(untimed)`. */
    pool->counted += path->is_untimed || pass->stage == STAGE_MERGED ? path->stats.untimed : 0;
    pool->weighted += path->is_untimed ? 0 : path->stats.untimed;
    weights_add(&pool->sums, &path->stats.weights, 1);
}

static void clear(const struct pass *pass, struct pool *pool, struct path *path)
{
    (void)pass;
    (void)path;
    *pool = (struct pool){0};
}

static bool has_weights(const struct pool *pool)
{
    return pool->sums.share >= 1;
}

static double remainder_of(const struct pool *pool)
{
    return (double)pool->counted - (double)pool->weighted;
}

static double wanted_by(const struct pool *pool, const struct stats *stats)
{
    double more =
        has_weights(pool) ? remainder_of(pool) * stats->weights.share / pool->sums.share : 0;
    return fmax((double)stats->untimed + more, 0);
}

static void add_wanted(const struct pass *pass, struct pool *pool, struct path *path)
{
    (void)pass;
    pool->wanted += path->is_untimed ? 0 : wanted_by(pool, &path->stats);
}

static uint64_t to_assign(const struct pool *pool)
{
    return pool->wanted <= 0   ? 0
           : has_weights(pool) ? pool->counted
                               : min_u64(pool->counted, pool->weighted);
}

/* The part of the variance that the exact count explains is taken out. One call more than were
 * timed is put in, so that a path with few of them, or none, does not seem sure. */
static double variance_of(const struct pool *pool, const struct stats *stats)
{
    const struct weights *own = &stats->weights, *typical = own->share >= 1 ? own : &pool->sums;
    if (!has_weights(pool))
        return own->share_ns2;
    double weight = 1 + pool->sums.share / (double)max_u64(pool->weighted, 1);
    double scale = fmax((double)pool->counted / (double)max_u64(pool->weighted, 1), 1);
    return scale * scale *
               fmax(own->share_ns2 - own->share_ns * own->share_ns / pool->sums.share, 0) +
           scale * scale * weight * weight * typical->share_ns2 / typical->share;
}

static void set_error(const struct pass *pass, const struct pool *pool, struct stats *stats,
                      double each_ns)
{
    const struct profile *profile = pass->profile;
    const struct process_info *info =
        &profile->processes.at[profile->threads.at[pass->threads.first].process];
    /* A call that is timed among untimed ones finds the caches and branch predictors colder. */
    stats->total_error = (struct uncertainty){variance_of(pool, stats),
                                              (double)stats->untimed * (double)info->scope_cost_ns};
    if (pool->sums.calls_variance > 0) {
        double by_chance = sqrt(pool->sums.calls_variance) / (double)max_u64(pool->counted, 1);
        stats->calls_error = (double)stats->untimed * (1.96 * by_chance + PARTIAL_CALLS_BIAS);
        stats->total_error.bias_ns +=
            (stats->calls_error + (double)stats->untimed * PARTIAL_TIME_BIAS) * each_ns;
    }
}

static void shift_total(struct stats *stats, double more_ns)
{
    double watched = (double)stats->watched_ns / (double)max_u64(stats->total_ns, 1);
    stats->timed_ns = shift_u64(stats->timed_ns, more_ns);
    stats->total_ns = shift_u64(stats->total_ns, more_ns);
    stats->watched_ns = min_u64(shift_u64(stats->watched_ns, more_ns * watched), stats->total_ns);
}

static void give(const struct pass *pass, struct pool *pool, struct path *path)
{
    struct stats *stats = &path->stats;
    if (path->is_untimed) {
        uint64_t before = pass->stage == STAGE_MERGED ? pool->weighted : 0;
        uint64_t taken = min_u64(stats->untimed, excess_u64(to_assign(pool), before + pool->taken));
        pool->taken += taken;
        stats->calls = stats->untimed = stats->unassigned = stats->untimed - taken;
        return;
    }
    if ((!pool->weighted && !has_weights(pool)) ||
        (pass->stage == STAGE_MERGED && pool->counted == pool->weighted))
        return;
    /* Rounded as a running sum, so that the last path leaves nothing over. */
    pool->wanted_so_far += wanted_by(pool, stats);
    uint64_t so_far =
        pool->wanted_so_far >= pool->wanted
            ? to_assign(pool)
            : min_u64(round_u64(pool->wanted_so_far / pool->wanted * (double)to_assign(pool)),
                      to_assign(pool));
    uint64_t untimed = excess_u64(so_far, pool->assigned);
    double each_ns = stats->weights.share >= 1
                         ? stats->weights.share_ns / stats->weights.share
                         : (double)stats->timed_ns / (double)max_u64(stats->calls, 1);
    double more_ns = ((double)untimed - (double)stats->untimed) * each_ns;
    double growth = (double)max_u64(untimed, 1) / (double)max_u64(stats->untimed, 1);
    pool->assigned += untimed;
    stats->calls = stats_timed_calls(stats) + untimed;
    stats->untimed = untimed;
    shift_total(stats, more_ns);
    if (pass->stage == STAGE_MERGED)
        stats->total_error = (struct uncertainty){stats->total_error.variance * growth * growth,
                                                  stats->total_error.bias_ns * growth};
    else
        set_error(pass, pool, stats, each_ns);
}

static void assign(struct pass pass, enum stage stage, struct range threads)
{
    step *const steps[] = {gather, add_wanted, give, clear};
    pass.stage = stage;
    pass.threads = threads;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        each_path(&pass, steps[i]);
}

static void assign_threads(struct pass pass)
{
    const struct profile *profile = pass.profile;
    for (uint32_t first = 0, end = 0; first < profile->threads.count; first = end) {
        for (; end < profile->threads.count &&
               profile->threads.at[end].process == profile->threads.at[first].process;
             end++)
            assign(pass, STAGE_THREAD, (struct range){end, 1});
        assign(pass, STAGE_PROCESS, (struct range){first, end - first});
    }
}

static bool has_estimates(const struct paths *paths)
{
    for (uint32_t i = 0; i < paths->list.count; i++) {
        if (!paths->list.at[i].is_untimed && paths->list.at[i].stats.untimed)
            return true;
    }
    return false;
}

static bool assign_all(struct profile *profile, bool is_merged)
{
    if (!has_estimates(is_merged ? &profile->merged : &profile->by_thread))
        return true;
    struct pass pass = {profile, calloc(profile->names.list.count, sizeof *pass.pools)};
    if (!pass.pools)
        return false;
    if (is_merged)
        assign(pass, STAGE_MERGED, (struct range){0, 0});
    else
        assign_threads(pass);
    free(pass.pools);
    return true;
}

bool estimates_assign(struct profile *profile)
{
    return assign_all(profile, false);
}

bool estimates_assign_rest(struct profile *profile)
{
    return assign_all(profile, true);
}

/* While a thread is sampled, its waits are measured in full, whichever calls are timed. */
static void cover_waits(struct stats *stats)
{
    uint64_t more_ns = excess_u64(stats->own_pauses.blocked_ns + stats->own_pauses.preempted_ns,
                                  stats->watched_ns);
    if (!stats->untimed || !uncertainty_exists(stats->total_error) || stats->flags & NODE_ESTIMATED)
        return;
    stats->timed_ns += more_ns;
    stats->total_ns += more_ns;
    stats->watched_ns += more_ns;
}

/* The probes' own time has been taken out of the calls around them, and is an estimate itself. */
static void doubt_overhead(struct paths *paths, uint64_t overhead_ns)
{
    struct path *at = paths->list.at;
    uint64_t timed = 0;
    for (uint32_t i = paths->list.count; i-- > 0;) {
        at[i].timed_inside += stats_timed_calls(&at[i].stats);
        if (at[i].depth)
            at[at[i].parent].timed_inside += at[i].timed_inside;
        else
            timed += at[i].timed_inside;
    }
    for (uint32_t i = 0; timed && i < paths->list.count; i++) {
        if (uncertainty_exists(at[i].stats.total_error))
            at[i].stats.total_error.bias_ns +=
                (double)overhead_ns * (double)at[i].timed_inside / (double)timed;
    }
}

void estimates_finish(const struct profile *profile, struct paths *paths)
{
    uint64_t tick_ns = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++)
        tick_ns = max_u64(tick_ns, profile->processes.at[i].tick_ns);
    for (uint32_t i = 0; tick_ns && i < paths->list.count; i++) {
        struct stats *stats = &paths->list.at[i].stats;
        if (stats->weights.weighted_ns > 0)
            shift_total(stats, weights_blend_ticks(&stats->weights, stats->untimed, tick_ns,
                                                   &stats->total_error.variance));
        cover_waits(stats);
    }
    self_time_settle(paths, &profile->names);
    doubt_overhead(paths, profile_overhead_ns(profile));
}
