/* Time by scope. */
#include "core/report/classic_table.h"
#include "views/views.h"

#include <errno.h>
#include <stdlib.h>

struct report {
    const struct scopes *scopes;
    enum figure sort;
    bool by_number;
    struct stats *sums;
    ARRAY(struct figure_row) rows;
    uint32_t shown;
};

static int compare_rows(const void *first, const void *second, void *context)
{
    const struct report *report = context;
    const struct figure_row *a = first, *b = second;
    /* Less one, so that scopes without a number come last. */
    int order = compare_u64(report->scopes->list.at[a->scope].number - 1,
                            report->scopes->list.at[b->scope].number - 1);
    return order && report->by_number ? order
                                      : figures_compare(report->scopes, report->sort, *a, *b);
}

/* Only the threads' own trees tell apart numbered scopes that have one name. */
static int report_open(struct report *report, const struct profile *profile,
                       const struct request *request, bool is_classic)
{
    const struct scopes *scopes = &profile->scopes;
    *report = (struct report){scopes, request->sort ? request->sort : FIGURE_SELF,
                              is_classic && !request->sort};
    report->sums =
        paths_sum(is_classic ? &profile->by_thread : &profile->merged, scopes->list.count);
    if (!report->sums)
        return -ENOMEM;
    for (uint32_t scope = NAME_OTHER; scope < scopes->list.count; scope++) {
        struct stats *sum = &report->sums[scope];
        if ((!sum->calls && !sum->open && !sum->total_ns) || scope == NAME_UNTIMED ||
            !request_matches(request, scopes->list.at[scope].text, scopes->list.at[scope].length))
            continue;
        struct figure_row *row = array_add(&report->rows);
        if (!row)
            return -ENOMEM;
        sum->flags &= ~(uint64_t)NODE_POOLED; /* the pool is in the sum */
        *row = (struct figure_row){scope, sum};
    }
    if (report->rows.count)
        qsort_r(report->rows.at, report->rows.count, sizeof *report->rows.at, compare_rows, report);
    report->shown = (uint32_t)min_u64(report->rows.count, request->limit);
    return 0;
}

static void report_close(struct report *report)
{
    paths_free_sums(report->sums, report->scopes->list.count);
    free(report->rows.at);
}

int report_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    struct report report;
    int error = report_open(&report, profile, request, false);
    figures_put_totals_json(json, profile, &profile->merged);
    json_open(json, "scopes", '[');
    for (uint32_t i = 0; i < report.shown; i++) {
        json_open(json, NULL, '{');
        figures_put_json(json, profile, report.rows.at[i]);
        json_close(json, '}');
    }
    json_close(json, ']');
    report_close(&report);
    return error;
}

static struct table_row classic_row(const struct profile *profile, const struct figure_row *shown)
{
    const struct stats *stats = shown->stats;
    const struct scope *scope = &profile->scopes.list.at[shown->scope];
    return (struct table_row){stats->total_ns, stats->self_ns,  stats->calls + stats->open,
                              stats->untimed,  stats->unplaced, scope->text,
                              scope->length};
}

static void put_classic(const struct report *report, const struct profile *profile,
                        struct sink *sink)
{
    uint64_t clock_ns = profile->merged.list.at[0].stats.total_ns + profile_overhead_ns(profile);
    bool is_first_note = true;
    table_put_head(sink, clock_ns);
    for (uint32_t i = 0; i < report->shown; i++) {
        struct table_row row = classic_row(profile, &report->rows.at[i]);
        table_put_row(sink, &row, clock_ns);
    }
    for (uint32_t i = 0; i < report->shown; i++) {
        struct table_row row = classic_row(profile, &report->rows.at[i]);
        table_put_note(sink, &row, &is_first_note);
    }
}

int report_put_text(struct profile *profile, const struct request *request,
                    const struct screen *screen)
{
    struct report report;
    int error = report_open(&report, profile, request, request->report.classic);
    if (!error && request->report.classic) {
        put_classic(&report, profile, screen->sink);
    } else if (!error) {
        struct figure_table table;
        figures_start(&table, profile, &profile->merged, FIGURE_SELF, report.sort);
        for (uint32_t i = 0; i < report.shown; i++)
            figures_add(&table, 0, report.rows.at[i]);
        error = figures_finish(&table, screen, report.rows.count - report.shown);
    }
    report_close(&report);
    return error;
}
