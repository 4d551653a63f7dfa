#include "export/prometheus_state.h"

#include "profile/books.h"

/* Calls from this bucket on are stalls, which are not estimated. */
#define FIRST_STALL_BUCKET 12
#define LABEL_VALUE_BYTES (8 * NAME_MAX_BYTES + 1)

const struct metric_bound metric_bounds[METRIC_BOUNDS] = {
    {1000, "1e-06"},     {2500, "2.5e-06"},   {5000, "5e-06"},     {10000, "1e-05"},
    {25000, "2.5e-05"},  {50000, "5e-05"},    {100000, "0.0001"},  {250000, "0.00025"},
    {500000, "0.0005"},  {1000000, "0.001"},  {2500000, "0.0025"}, {5000000, "0.005"},
    {10000000, "0.01"},  {25000000, "0.025"}, {50000000, "0.05"},  {100000000, "0.1"},
    {250000000, "0.25"}, {500000000, "0.5"},  {1000000000, "1"},   {2500000000, "2.5"},
    {5000000000, "5"},   {10000000000, "10"}};

struct sums {
    uint64_t of[COUNTERS];
    uint64_t placed;  /* the calls that the time is of */
    uint64_t covered; /* those that the histogram is to be of: all, unless the library is too old */
};

/* One service's scope or function in the profile. */
struct source {
    uint32_t service, kind, scope;
    uint32_t is_late; /* it is of the processes that have come late */
    uint32_t metric;
    struct sums live, ended;
};

/* A metric's sources together. The late are among the other two. */
struct totals {
    struct counters live, ended, late;
};

struct scrape {
    struct metric_state *metric_state;
    const struct profile *profile;
    uint32_t *services; /* by process */
    ARRAY(struct source) sources;
    struct hash_index lookup;
};

struct service *metrics_add_service(struct metric_state *metric_state, const char *name,
                                    uint64_t uid)
{
    struct service *service = array_add(&metric_state->services);
    if (!service)
        return NULL;
    memcpy(service->name, name, strnlen(name, sizeof service->name - 1));
    service->uid = uid;
    while (strcmp(metric_state->services.at[service->shown].name, service->name) != 0)
        service->shown++;
    return service;
}

static uint32_t find_service(struct metric_state *metric_state, const char *name, uint64_t uid)
{
    for (uint32_t i = 0; i < metric_state->services.count; i++) {
        struct service *service = &metric_state->services.at[i];
        if ((service->uid == uid || service->uid == METRICS_ANY_USER) &&
            strcmp(service->name, name) == 0) {
            service->uid = uid;
            return i;
        }
    }
    return NONE;
}

static uint32_t service_of(struct metric_state *metric_state, const struct process_info *info)
{
    char label[LABEL_VALUE_BYTES];
    const char *name = prometheus_spell_label(info->name, strlen(info->name), label);
    uint32_t index = find_service(metric_state, name, info->uid),
             count = metric_state->services.count, own = 0;
    if (index != NONE)
        return index;
    for (uint32_t i = 0; i < count; i++)
        own += metric_state->services.at[i].uid == info->uid;
    uint64_t uid = count < 2 * METRICS_SERVICES ? info->uid : 0;
    if (count >= (own < METRICS_SERVICES_AT_LEAST ? 2 * METRICS_SERVICES : METRICS_SERVICES))
        index = find_service(metric_state, name = "(other)", uid);
    return index == NONE && metrics_add_service(metric_state, name, uid) ? count : index;
}

static bool is_late(const struct service *service, const struct process_info *info)
{
    return info->attached_unix_ns > service->seen_unix_ns &&
           profile_was_running_at(info, service->seen_unix_ns);
}

static int count_processes(struct scrape *scrape)
{
    for (uint32_t i = 0; i < scrape->metric_state->services.count; i++) {
        struct service *service = &scrape->metric_state->services.at[i];
        memset(service->states, 0, sizeof *service - offsetof(struct service, states));
    }
    for (uint32_t i = 0; i < scrape->profile->processes.count; i++) {
        const struct process_info *info = &scrape->profile->processes.at[i];
        if ((scrape->services[i] = service_of(scrape->metric_state, info)) == NONE)
            return -ENOMEM;
        struct service *service = &scrape->metric_state->services.at[scrape->services[i]];
        struct service *shown = &scrape->metric_state->services.at[service->shown];
        bool runs = info->state < PROCESS_EXITED;
        shown->states[info->state] += info->processes;
        shown->missing += info->missing_processes;
        shown->memory_bytes += runs ? info->memory_bytes : 0;
        shown->resident_bytes += runs ? info->resident_bytes : 0;
        shown->lost_samples += info->samples_lost;
        shown->unsampled_threads += runs ? info->unsampled_threads : 0;
        shown->cost_ppm = max_u64(shown->cost_ppm, runs ? info->cost_ppm : 0);
        service->processes++;
        service->running += runs && !info->missing_processes;
        service->late += is_late(service, info);
        service->is_unreadable |= info->state == PROCESS_STALE && !info->memory_cap_bytes &&
                                  !info->refused && !info->missing_processes;
    }
    return 0;
}

static struct sums *counters_of(struct scrape *scrape, uint32_t process, uint32_t kind,
                                uint32_t scope)
{
    struct source wanted = {scrape->services[process], kind, scope,
                            is_late(&scrape->metric_state->services.at[scrape->services[process]],
                                    &scrape->profile->processes.at[process])};
    uint32_t hash = hash_index_hash(&wanted, offsetof(struct source, metric), 0), step = 0, index;
    do
        index = hash_index_next(&scrape->lookup, hash, &step);
    while (index < scrape->sources.count &&
           memcmp(&scrape->sources.at[index], &wanted, offsetof(struct source, metric)) != 0);
    if (index >= scrape->sources.count) {
        index = scrape->sources.count;
        if (!array_add(&scrape->sources) || !hash_index_add(&scrape->lookup, hash, index))
            return NULL;
        scrape->sources.at[index] = wanted;
    }
    struct source *source = &scrape->sources.at[index];
    return scrape->profile->processes.at[process].state < PROCESS_EXITED ? &source->live
                                                                         : &source->ended;
}

/* Scales buckets so that they add up to `calls`, leaving the stalls as they are if that can be. */
static void scale_buckets(uint64_t buckets[METRIC_BOUNDS + 1], uint64_t calls)
{
    uint64_t shorter = 0, stalls = 0, so_far = 0, given = 0;
    for (int i = 0; i <= METRIC_BOUNDS; i++)
        *(i < FIRST_STALL_BUCKET ? &shorter : &stalls) += buckets[i];
    bool keeps_stalls = shorter && calls >= stalls;
    uint64_t from = shorter + (keeps_stalls ? 0 : stalls), to = calls - (keeps_stalls ? stalls : 0);
    for (int i = 0;
         from && from != to && i < (keeps_stalls ? FIRST_STALL_BUCKET : METRIC_BOUNDS + 1); i++) {
        so_far += buckets[i];
        buckets[i] = (uint64_t)(__extension__(unsigned __int128) so_far * to / from) - given;
        given += buckets[i];
    }
}

/* The self time is taken as it was before it was made to fit, so that the threads' errors cancel.
 */
static void add_path(struct sums *counters, const struct path *path, bool has_estimates)
{
    const struct stats *stats = &path->stats;
    counters->placed += stats_assigned_calls(stats);
    counters->covered += has_estimates ? stats->calls : stats_assigned_calls(stats);
    counters->of[COUNTER_CALLS] += stats->calls;
    counters->of[COUNTER_UNTIMED] += stats->untimed;
    counters->of[COUNTER_SELF_NS] += stats->self_ns - (uint64_t)path->fitted_ns;
    counters->of[COUNTER_TIMED_NS] += stats->timed_ns;
    for (size_t i = 0, bound = 0; i < stats->bucket_count; i++) {
        while (bound < METRIC_BOUNDS &&
               histogram_middle_ns(stats->buckets[i].index) > metric_bounds[bound].ns)
            bound++;
        counters->of[COUNTER_BUCKETS + bound] += stats->buckets[i].count;
    }
}

static int find_sources(struct scrape *scrape)
{
    const struct profile *profile = scrape->profile;
    for (const struct thread *thread = profile->threads.at;
         thread && thread < profile->threads.at + profile->threads.count; thread++) {
        for (uint32_t index = thread->base;
             (index = paths_next(&profile->by_thread, index)) != NONE;) {
            const struct path *path = &profile->by_thread.list.at[index];
            const struct name_entry *scope = &profile->names.list.at[path->scope];
            uint32_t kind = scope->kind == NAME_IDLE   ? METRIC_IDLE
                            : scope->kind == NAME_SPAN ? METRIC_SPAN
                                                       : METRIC_SCOPE;
            if (path->scope == NAME_UNTIMED)
                continue;
            struct sums *counters = counters_of(scrape, thread->process, kind, scope->plain);
            if (!counters)
                return -ENOMEM;
            add_path(counters, path, profile->processes.at[thread->process].tick_ns != 0);
        }
    }
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        if (!node->samples || node->kind != SAMPLE_KIND_CPU || node->is_remainder)
            continue;
        struct sums *counters =
            counters_of(scrape, profile->samples.nodes.at[node->thread].process, METRIC_FUNCTION,
                        node->type >= SAMPLE_NODE_FRAME ? node->name : NAME_OTHER);
        if (!counters)
            return -ENOMEM;
        counters->of[COUNTER_CALLS] += node->samples;
    }
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        uint64_t samples = books_missed_samples(&profile->processes.at[i]);
        struct sums *counters =
            samples ? counters_of(scrape, i, METRIC_FUNCTION, profile->not_sampled) : NULL;
        if (samples && !counters)
            return -ENOMEM;
        if (samples)
            counters->of[COUNTER_CALLS] += samples;
    }
    return 0;
}

static uint32_t hash_of(uint32_t service, uint32_t kind, const char *name)
{
    return hash_index_hash(name, strlen(name), (uint64_t)service << 32 | kind);
}

static uint32_t find_metric(const struct metric_state *metric_state, uint32_t service,
                            uint32_t kind, const char *name)
{
    uint32_t hash = hash_of(service, kind, name), step = 0, index;
    while ((index = hash_index_next(&metric_state->lookup, hash, &step)) != NONE) {
        const struct metric *metric = &metric_state->metrics.at[index];
        if (metric->service == service && metric->kind == kind && strcmp(metric->name, name) == 0)
            break;
    }
    return index;
}

struct metric *metrics_add(struct metric_state *metric_state, uint32_t service, uint32_t kind,
                           const char *name)
{
    char *copy = strdup(name);
    struct metric *metric = copy ? array_add(&metric_state->metrics) : NULL;
    if (metric && hash_index_add(&metric_state->lookup, hash_of(service, kind, name),
                                 metric_state->metrics.count - 1)) {
        *metric = (struct metric){service, kind, copy};
        metric_state->services.at[service].names++;
        return metric;
    }
    metric_state->metrics.count -= metric != NULL;
    free(copy);
    return NULL;
}

/* Functions stop at half of each cap, since samples keep finding new ones. */
static bool has_room(const struct metric_state *metric_state, const struct source *source)
{
    uint32_t names = metric_state->services.at[source->service].names,
             parts = source->kind == METRIC_FUNCTION ? 2 : 1;
    return names < METRICS_NAMES_AT_LEAST ||
           (names < METRICS_NAMES_A_SERVICE / parts &&
            metric_state->metrics.count < METRICS_NAMES_IN_ALL / parts);
}

static uint32_t find_or_add(struct metric_state *metric_state, uint32_t service, uint32_t kind,
                            const char *name)
{
    uint32_t index = find_metric(metric_state, service, kind, name);
    return index == NONE && metrics_add(metric_state, service, kind, name)
               ? metric_state->metrics.count - 1
               : index;
}

static uint32_t metric_of(struct scrape *scrape, const struct source *source)
{
    struct metric_state *metric_state = scrape->metric_state;
    const struct name_entry *scope = &scrape->profile->names.list.at[source->scope];
    char label[LABEL_VALUE_BYTES];
    const char *name = prometheus_spell_label(scope->text, scope->length, label);
    uint32_t index = find_metric(metric_state, source->service, source->kind, name);
    if (index != NONE)
        return index;
    name = has_room(metric_state, source) ? name : "(other)";
    return find_or_add(metric_state, metric_state->services.at[source->service].shown, source->kind,
                       name) == NONE
               ? NONE
               : find_or_add(metric_state, source->service, source->kind, name);
}

static uint64_t weight_of(const struct source *source)
{
    enum counter counter = source->kind == METRIC_FUNCTION ? COUNTER_CALLS : COUNTER_TIMED_NS;
    return source->live.of[counter] + source->ended.of[counter];
}

static int compare_sources(const void *first, const void *second)
{
    const struct source *a = *(const struct source *const *)first,
                        *b = *(const struct source *const *)second;
    int order = compare_u64(weight_of(b), weight_of(a));
    return order ? order : compare_u64(a->scope, b->scope);
}

/* New names are let in by their time, the most first. */
static int place_sources(struct scrape *scrape)
{
    struct source **order = malloc((scrape->sources.count + 1) * sizeof *order);
    int error = order ? 0 : -ENOMEM;
    for (uint32_t i = 0; order && i < scrape->sources.count; i++)
        order[i] = &scrape->sources.at[i];
    if (order)
        qsort(order, scrape->sources.count, sizeof *order, compare_sources);
    for (uint32_t i = 0; !error && i < scrape->sources.count; i++)
        error = (order[i]->metric = metric_of(scrape, order[i])) == NONE ? -ENOMEM : 0;
    free(order);
    return error;
}

static struct counters settle_sums(const struct sums *sums)
{
    struct counters counters;
    memcpy(counters.of, sums->of, sizeof counters.of);
    if ((int64_t)counters.of[COUNTER_SELF_NS] < 0)
        counters.of[COUNTER_SELF_NS] = 0;
    if (sums->placed && sums->covered > sums->placed)
        counters.of[COUNTER_TIMED_NS] = round_u64((double)sums->of[COUNTER_TIMED_NS] *
                                                  (double)sums->covered / (double)sums->placed);
    scale_buckets(counters.of + COUNTER_BUCKETS, sums->covered);
    return counters;
}

/* An estimate may fall a little, and a counter may not. So the buckets that have risen share the
 * new calls. */
static void add_rise(struct counters *served, const struct metric *metric,
                     const struct totals *totals, bool counts_late)
{
    uint64_t rises[COUNTERS], calls_before = 0, calls = 0;
    for (int at = 0; at < COUNTERS; at++) {
        uint64_t before = metric->live.of[at] + metric->ended.of[at],
                 now = totals->live.of[at] + totals->ended.of[at] -
                       (counts_late ? 0 : totals->late.of[at]);
        rises[at] = excess_u64(now, before);
        calls_before += at >= COUNTER_BUCKETS ? before : 0;
        calls += at >= COUNTER_BUCKETS ? now : 0;
    }
    scale_buckets(rises + COUNTER_BUCKETS, excess_u64(calls, calls_before));
    for (int at = 0; at < COUNTERS; at++)
        served->of[at] += rises[at];
}

static int book(struct scrape *scrape, uint64_t now_unix_ns)
{
    struct metric_state *metric_state = scrape->metric_state;
    struct totals *sums = calloc(metric_state->metrics.count + 1, sizeof *sums);
    if (!sums)
        return -ENOMEM;
    for (uint32_t i = 0; i < scrape->sources.count; i++) {
        const struct source *source = &scrape->sources.at[i];
        struct counters live = settle_sums(&source->live), ended = settle_sums(&source->ended);
        for (int at = 0; at < COUNTERS; at++) {
            sums[source->metric].live.of[at] += live.of[at];
            sums[source->metric].ended.of[at] += ended.of[at];
            sums[source->metric].late.of[at] += source->is_late ? live.of[at] + ended.of[at] : 0;
        }
    }
    for (uint32_t i = 0; i < metric_state->metrics.count; i++) {
        struct metric *metric = &metric_state->metrics.at[i];
        const struct service *service = &metric_state->services.at[metric->service];
        if (service->is_unreadable)
            continue;
        /* A process that has come late brings a past that is not this interval's. But to a new
         * daemon all come late, and the last look had them, unless there are more of them now. */
        uint32_t shown = find_metric(metric_state, service->shown, metric->kind, metric->name);
        if (shown != NONE)
            add_rise(&metric_state->metrics.at[shown].served, metric, &sums[i],
                     service->is_inherited && service->late <= service->live);
        /* A small remainder comes and goes, and must not count anew each time. */
        if (metric->kind == METRIC_FUNCTION && strcmp(metric->name, NOT_SAMPLED) == 0 &&
            sums[i].live.of[COUNTER_CALLS] + sums[i].ended.of[COUNTER_CALLS] <
                metric->live.of[COUNTER_CALLS] + metric->ended.of[COUNTER_CALLS])
            continue;
        metric->live = sums[i].live;
        metric->ended = sums[i].ended;
    }
    for (struct service *service = metric_state->services.at;
         service && service < metric_state->services.at + metric_state->services.count; service++) {
        if (service->is_unreadable)
            continue;
        service->live = service->running;
        service->is_inherited = false;
        if (service->processes)
            service->seen_unix_ns = now_unix_ns;
    }
    free(sums);
    return 0;
}

int metrics_update(struct metric_state *metric_state, const struct profile *profile,
                   uint64_t now_unix_ns)
{
    struct scrape scrape = {metric_state, profile,
                            calloc(profile->processes.count + 1, sizeof(uint32_t))};
    int error = scrape.services ? count_processes(&scrape) : -ENOMEM;
    error = error ? error : find_sources(&scrape);
    error = error ? error : place_sources(&scrape);
    error = error ? error : book(&scrape, now_unix_ns);
    free(scrape.services);
    free(scrape.sources.at);
    free(scrape.lookup.entries);
    return error;
}

void metrics_free(struct metric_state *metric_state)
{
    for (uint32_t i = 0; i < metric_state->metrics.count; i++)
        free(metric_state->metrics.at[i].name);
    free(metric_state->metrics.at);
    free(metric_state->services.at);
    free(metric_state->lookup.entries);
    *metric_state = (struct metric_state){0};
}
