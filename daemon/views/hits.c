/* Samples, by one of their sides and narrowed by the others; or as a tree of stacks. */
#include "core/util/glob.h"
#include "profile/books.h"
#include "profile/growth.h"
#include "profile/heap_books.h"
#include "symbolize/debug_info.h"
#include "text/gaps.h"
#include "text/heading.h"
#include "text/units.h"
#include "util/function_name.h"
#include "views/health.h"
#include "views/heap_notes.h"
#include "views/name_notes.h"
#include "views/sample_side.h"
#include "views/views.h"

#include <inttypes.h>
#include <stdio.h>

#define ROWS_BY_DEFAULT 50
/* A row is rough if its error is more than this part of it. */
#define ROUGH_PART 2

struct path_sum {
    struct sample_node total, self; /* their samples and values */
    uint32_t row_plus_one;          /* 0 if it is not shown */
};

/* Both forms are trees of paths. In the flat one a row is two levels: its name, and its detail. */
struct hits {
    struct profile *profile;
    const struct request *request;
    struct paths paths;
    ARRAY(struct path_sum) sums;       /* by path */
    struct sample_node all, remainder; /* the second is a part of the first */
    bool is_growth;                    /* in the flat form */
    uint64_t cut_samples, rows_left_out;
    struct name_notes notes;
    ARRAY(uint32_t) rows;
};

static bool name_passes(const struct profile *profile, const char *pattern, uint32_t name,
                        bool is_function)
{
    const struct name_entry *scope = &profile->names.list.at[name];
    return !pattern ||
           (is_function ? function_name_matches(glob_matches, pattern, scope->text, scope->length)
                        : glob_matches(pattern, scope->text, scope->length));
}

static bool passes(const struct hits *hits, const struct sample_node *node)
{
    for (enum dimension dimension = 0; dimension < DIMENSION_LINE; dimension++) {
        const char *pattern = hits->request->hits.only[dimension];
        uint32_t detail, name = sample_side(hits->profile, node, dimension, &detail);
        bool is_tid = dimension == DIMENSION_THREAD && pattern &&
                      request_target_kind(pattern) == TARGET_PID &&
                      strtoull(pattern, NULL, 10) == detail;
        if (!is_tid && !name_passes(hits->profile, pattern, name, dimension == DIMENSION_FUNCTION))
            return false;
    }
    return true;
}

static void add_to(struct sample_node *sum, const struct sample_node *node)
{
    sum->kind = node->kind;
    sum->samples += node->samples;
    sum->value += node->value;
    sum->is_remainder = node->is_remainder;
    sum->variance += node->variance;
    sum->shrinkage += node->shrinkage;
}

static uint32_t add_under(struct hits *hits, uint32_t parent, uint32_t name,
                          const struct sample_node *node)
{
    uint32_t path = parent == NONE ? NONE : paths_child(&hits->paths, parent, name);
    if (path == NONE || (path == hits->sums.count && !array_add(&hits->sums)))
        return NONE;
    add_to(&hits->sums.at[path].total, node);
    return path;
}

static int add_node(struct hits *hits, const struct sample_node *node)
{
    const struct request *request = hits->request;
    const struct sample_node *all = hits->profile->samples.nodes.at;
    uint32_t names[MAX_DEPTH], count = 0, path = 0, detail;
    bool is_cut = false, matches = false;
    for (const struct sample_node *at = node; at->type >= SAMPLE_NODE_FRAME && count < MAX_DEPTH;
         at = &all[at->parent]) {
        if (!samples_is_repeat(&hits->profile->samples, at))
            names[count++] = at->name;
        is_cut |= at->type == SAMPLE_NODE_CUT;
        matches |= name_passes(hits->profile, request->match, at->name, true);
    }
    add_to(&hits->all, node);
    if (node->is_remainder)
        add_to(&hits->remainder, node);
    hits->cut_samples += is_cut ? node->samples : 0;
    if (!request->hits.stacks) {
        names[1] = sample_side(hits->profile, node, request->hits.by, &detail);
        if (names[1] == NONE)
            return -ENOMEM;
        names[0] = detail;
        count = 2;
        matches = name_passes(hits->profile, request->match, names[1],
                              request->hits.by == DIMENSION_FUNCTION);
        /* The module has a column of its own. */
        if (request->hits.by == DIMENSION_FUNCTION &&
            hits->profile->names.list.at[names[1]].unqualified)
            names[1] = hits->profile->names.list.at[names[1]].unqualified;
    }
    if (matches && (request->hits.stacks || request->hits.by == DIMENSION_FUNCTION ||
                    request->hits.by == DIMENSION_LINE))
        name_notes_add(&hits->notes, hits->profile, node, request->hits.by == DIMENSION_LINE);
    while (matches && count)
        path = add_under(hits, path, names[--count], node);
    if (path == NONE)
        return -ENOMEM;
    add_to(&hits->sums.at[path].self, node);
    return 0;
}

/* Rows of growth go by what is certain of it, so that chance puts no steady cache above a leak. */
static uint64_t certain_growth(const struct hits *hits, size_t path)
{
    const struct sample_node *sum = &hits->sums.at[path].total;
    return hits->is_growth ? excess_u64(sum->value, heap_books_error(hits->profile, sum)) : 0;
}

static int compare_weights(const struct hits *hits, size_t a, size_t b)
{
    int order = compare_u64(certain_growth(hits, b), certain_growth(hits, a));
    return order ? order
                 : compare_u64(samples_weight(&hits->sums.at[b].total),
                               samples_weight(&hits->sums.at[a].total));
}

static int compare_paths(const struct path *a, const struct path *b, const void *context)
{
    const struct path *at = ((const struct hits *)context)->paths.list.at;
    int order = compare_weights(context, (size_t)(a - at), (size_t)(b - at));
    return order ? order : compare_u64(a->scope, b->scope);
}

/* A caller never comes after its callee. */
static int compare_rows(const void *first, const void *second, void *hits)
{
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    int order = compare_weights(hits, a, b);
    return order ? order : compare_u64(a, b);
}

static int choose_rows(struct hits *hits, uint64_t limit)
{
    struct path *at = hits->paths.list.at;
    for (uint32_t path = 1; path < hits->paths.list.count; path++) {
        if (!hits->request->hits.stacks && at[path].depth == 1)
            continue;
        if (hits->is_growth)
            growth_settle_row(&hits->sums.at[path].total, &hits->all);
        if (hits->sums.at[path].total.samples && !array_push(&hits->rows, path))
            return -ENOMEM;
    }
    if (!hits->rows.count)
        return 0;
    qsort_r(hits->rows.at, hits->rows.count, sizeof(uint32_t), compare_rows, hits);
    hits->rows_left_out = excess_u64(hits->rows.count, limit);
    hits->rows.count = (uint32_t)min_u64(hits->rows.count, limit);
    if (!hits->request->hits.stacks)
        return 0;
    for (uint32_t i = 0; i < hits->rows.count; i++)
        hits->sums.at[hits->rows.at[i]].row_plus_one = 1;
    if (!paths_sort(&hits->paths, compare_paths, hits))
        return -ENOMEM;
    for (uint32_t path = 0, count = 0; (path = paths_next(&hits->paths, path)) != NONE;) {
        if (hits->sums.at[path].row_plus_one) {
            hits->rows.at[count++] = path;
            hits->sums.at[path].row_plus_one = count;
        }
    }
    return 0;
}

static int hits_open(struct hits *hits, struct profile *profile, const struct request *request,
                     uint64_t limit)
{
    *hits = (struct hits){profile, request};
    hits->is_growth = sample_kinds[request->sample_kind].is_level && profile_is_window(profile) &&
                      !request->hits.stacks;
    int error = paths_add_base(&hits->paths) == NONE || !array_add(&hits->sums) ? -ENOMEM : 0;
    for (uint32_t i = 0; i < profile->samples.nodes.count && !error; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        if ((node->samples || node->shrinkage || node->variance) &&
            node->kind == request->sample_kind && passes(hits, node))
            error = add_node(hits, node);
    }
    return error ? error : choose_rows(hits, limit);
}

static void hits_close(struct hits *hits)
{
    paths_free(&hits->paths);
    free(hits->sums.at);
    free(hits->rows.at);
}

static struct name_entry name_of(const struct hits *hits, const struct path *path)
{
    uint32_t name =
        hits->request->hits.stacks ? path->scope : hits->paths.list.at[path->parent].scope;
    char *none = hits->request->hits.by == DIMENSION_LINE     ? "(no line)"
                 : hits->request->hits.by == DIMENSION_HOLDER ? "(no holder)"
                                                              : "(no scope)";
    return name == NAME_NONE ? (struct name_entry){none, strlen(none)}
                             : hits->profile->names.list.at[name];
}

/* The remainder is as uncertain as all the samples together. */
static uint64_t error_of(const struct hits *hits, const struct sample_node *sum)
{
    if (sample_kinds[hits->request->sample_kind].unit == SAMPLE_UNIT_BYTES)
        return heap_books_error(hits->profile, sum);
    struct sample_node sampled = hits->all;
    sampled.samples -= hits->remainder.samples;
    sampled.value -= hits->remainder.value;
    return books_error(hits->profile, sum->is_remainder ? &sampled : sum);
}

/* Any part of the remainder may belong to any other row. */
static uint64_t stated_error(const struct hits *hits, const struct sample_node *sum)
{
    return error_of(hits, sum) +
           (sum->is_remainder ? 0 : books_remainder(hits->profile, hits->request->sample_kind));
}

int hits_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    struct hits hits;
    int error = hits_open(&hits, profile, request, request->limit);
    json_string(json, "kind", sample_kinds[request->sample_kind].name);
    json_string(json, "unit", sample_kind_unit(request->sample_kind, false));
    json_number(json, "samples", hits.all.samples);
    json_number(json, "value", hits.all.value);
    json_number(json, "value_error", error_of(&hits, &hits.all));
    json_number(json, "cut_short", hits.cut_samples);
    if (sample_kinds[request->sample_kind].unit == SAMPLE_UNIT_BYTES)
        heap_notes_put_sum_json(json, profile, request, &hits.all);
    heading_put_gaps_json(json, profile);
    json_open(json, "hits", '[');
    for (uint32_t i = 0; i < hits.rows.count && !error; i++) {
        const struct path *path = &hits.paths.list.at[hits.rows.at[i]];
        const struct path_sum *sum = &hits.sums.at[hits.rows.at[i]];
        json_open(json, NULL, '{');
        json_text(json, "name", name_of(&hits, path).text, name_of(&hits, path).length);
        json_number(json, "samples", sum->total.samples);
        json_number(json, "value", sum->total.value);
        json_number(json, "value_error", stated_error(&hits, &sum->total));
        if (request->hits.stacks) {
            json_number(json, "self_samples", sum->self.samples);
            json_number(json, "id", i);
            json_number_or_null(json, "parent", hits.sums.at[path->parent].row_plus_one - 1,
                                path->depth > 1);
        } else if (request->hits.by == DIMENSION_THREAD || request->hits.by == DIMENSION_HOLDER) {
            json_number_or_null(json, "tid", path->scope, path->scope);
        } else if (request->hits.by == DIMENSION_FUNCTION || request->hits.by == DIMENSION_LINE) {
            json_string(json, request->hits.by == DIMENSION_LINE ? "function" : "module",
                        profile->names.list.at[path->scope].text);
        }
        json_close(json, '}');
    }
    json_close(json, ']');
    json_number(json, "omitted", hits.rows_left_out);
    hits_close(&hits);
    return error;
}

static void put_time_summary(const struct hits *hits, const struct screen *screen)
{
    const struct profile *profile = hits->profile;
    uint64_t sampler = SAMPLER_NONE;
    const char *refusal = NULL, *blindness = NULL;
    uint32_t kind = hits->request->sample_kind;
    bool has_kind = samples_sum(&profile->samples, kind).samples;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        sampler = max_u64(sampler, profile->processes.at[i].sampler);
        refusal = refusal ? refusal : health_refusal(&profile->processes.at[i]);
        blindness = blindness ? blindness : health_look_refusal(&profile->processes.at[i]);
    }
    if (refusal)
        screen_say(screen, TONE_WARNING, "%s", refusal);
    if (blindness && kind != SAMPLE_KIND_CPU)
        screen_say(screen, TONE_WARNING, "%s", blindness);
    gaps_put_text(screen, profile, GAPS_OF_SAMPLES);
    uint64_t taken = hits->all.samples - hits->remainder.samples;
    if (hits->all.samples && kind != SAMPLE_KIND_CPU)
        screen_say(screen, TONE_PLAIN, "%s in %s sample%s", units_value(kind, hits->all.value).text,
                   units_count(taken).text, units_plural(taken));
    else if (hits->all.samples)
        screen_say(screen, TONE_PLAIN, "%s sample%s%s", units_count(taken).text,
                   units_plural(taken),
                   sampler == SAMPLER_PERF_USER ? ", of time outside the kernel only" : "");
    else if (has_kind)
        screen_say(screen, TONE_PLAIN, "No sample matches.");
    else if (profile->processes.count && !refusal)
        screen_say(screen, TONE_PLAIN, "No samples. %s", health_why_no_samples(profile, kind));
    uint64_t idle_ns =
        kind == SAMPLE_KIND_WAIT ? samples_sum(&profile->samples, SAMPLE_KIND_IDLE).value : 0;
    if (idle_ns)
        screen_say(screen, TONE_FAINT,
                   "Not counted: %s in idle scopes or outside any, which `hits --kind idle` shows.",
                   units_time(idle_ns).text);
}

static void put_summary(const struct hits *hits, const struct screen *screen)
{
    if (sample_kinds[hits->request->sample_kind].unit == SAMPLE_UNIT_BYTES)
        heap_notes_put_text(screen, hits->profile, hits->request, &hits->all);
    else
        put_time_summary(hits, screen);
    if (hits->all.samples && !debug_info_is_possible())
        screen_say(screen, TONE_WARNING,
                   "This ringprof was built without libdw-dev and libiberty-dev, so it cannot "
                   "name functions.");
    sink_puts(screen->sink, hits->all.samples ? "\n" : "");
}

static void put_notes(const struct hits *hits, const struct screen *screen)
{
    bool is_cut = hits->request->hits.stacks && hits->cut_samples;
    if (hits->rows_left_out || is_cut || name_notes_exist(&hits->notes))
        sink_puts(screen->sink, "\n");
    if (hits->rows_left_out)
        screen_say(screen, TONE_FAINT, "%s more row%s past the limit.",
                   units_count(hits->rows_left_out).text, units_plural(hits->rows_left_out));
    if (is_cut)
        screen_say(
            screen, TONE_WARNING,
            "%s of the stacks are cut short: they are deeper than the copy that a sample takes, or "
            "pass through code that has no unwind table. Frame pointers help with both.",
            units_share(hits->cut_samples, hits->all.samples).text);
    name_notes_put_text(&hits->notes, hits->profile, screen);
}

int hits_put_table_text(struct profile *profile, const struct request *request,
                        const struct screen *screen)
{
    static const char *const titles[DIMENSIONS][2] = {
        [DIMENSION_FUNCTION] = {"FUNCTION", "MODULE"}, [DIMENSION_MODULE] = {"MODULE"},
        [DIMENSION_THREAD] = {"THREAD", "TID"},        [DIMENSION_SCOPE] = {"SCOPE"},
        [DIMENSION_LINE] = {"LINE", "FUNCTION"},       [DIMENSION_HOLDER] = {"HOLDER", "TID"}};
    uint32_t kind = request->sample_kind;
    bool stacks = request->hits.stacks, is_count = sample_kinds[kind].is_shown_as_count;
    const struct grid_column columns[] = {
        {sample_kinds[kind].unit == SAMPLE_UNIT_BYTES ? "BLOCKS" : "SAMPLES"},
        {is_count                                       ? NULL
         : sample_kinds[kind].unit == SAMPLE_UNIT_BYTES ? "BYTES"
                                                        : "VALUE"},
        {sample_kinds[kind].unit == SAMPLE_UNIT_BYTES ? "+/-" : NULL},
        {"SHARE"},
        {stacks ? "SELF" : NULL},
        {stacks ? "STACK" : titles[request->hits.by][0], true},
        {stacks ? NULL : titles[request->hits.by][1], true, .spare = 1}};
    struct grid grid = {columns, COUNT_OF(columns)};
    struct hits hits;
    int error = hits_open(&hits, profile, request,
                          request->limit == UINT64_MAX ? ROWS_BY_DEFAULT : request->limit);
    for (uint32_t i = 0; i < hits.rows.count && !error; i++) {
        const struct path *path = &hits.paths.list.at[hits.rows.at[i]];
        const struct path_sum *sum = &hits.sums.at[hits.rows.at[i]];
        char tid[16];
        snprintf(tid, sizeof tid,
                 path->scope                              ? "%" PRIu32
                 : hits.paths.list.at[path->parent].scope ? "several"
                                                          : "-",
                 path->scope);
        grid_add(&grid, units_count(sum->total.samples).text);
        grid_add(&grid, units_value(kind, sum->total.value).text);
        grid_add(&grid, units_bytes(heap_books_error(profile, &sum->total)).text);
        char share[sizeof(struct shown) + 1];
        snprintf(share, sizeof share, "%s%s",
                 error_of(&hits, &sum->total) > sum->total.value / ROUGH_PART ? "~" : "",
                 units_share(samples_weight(&sum->total), samples_weight(&hits.all)).text);
        grid_add(&grid, share);
        grid_add(
            &grid,
            (is_count ? units_count(sum->self.samples) : units_value(kind, sum->self.value)).text);
        grid_add_text(&grid, stacks ? 2 * (path->depth - 1) : 0, name_of(&hits, path).text,
                      name_of(&hits, path).length);
        grid_add(&grid, request->hits.by == DIMENSION_FUNCTION || request->hits.by == DIMENSION_LINE
                            ? profile->names.list.at[path->scope].text
                            : tid);
    }
    put_summary(&hits, screen);
    int printing = grid_finish(&grid, screen);
    put_notes(&hits, screen);
    hits_close(&hits);
    return error ? error : printing;
}

int hits_put_text(struct profile *profile, const struct request *request,
                  const struct screen *screen)
{
    heading_put(screen, profile);
    return hits_put_table_text(profile, request, screen);
}
