/* Time by scope. */
#include "core/report/classic_table.h"
#include "views/views.h"

struct report {
    const struct name_table *scopes;
    enum column sort;
    bool by_number;
    struct stats *sums;
    ARRAY(struct column_row) rows;
    uint32_t shown;
};

static int compare_rows(const void *first, const void *second, void *context)
{
    const struct report *report = context;
    const struct column_row *a = first, *b = second;
    /* Less one, so that scopes without a number come last. */
    int order = compare_u64(report->scopes->list.at[a->scope].number - 1,
                            report->scopes->list.at[b->scope].number - 1);
    return order && report->by_number ? order
                                      : columns_compare(report->scopes, report->sort, *a, *b);
}

/* Only the threads' own trees tell apart numbered scopes that have one name. */
static int report_open(struct report *report, const struct profile *profile,
                       const struct request *request, bool is_classic)
{
    const struct name_table *scopes = &profile->names;
    *report = (struct report){scopes, request->sort ? request->sort : COLUMN_SELF,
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
        struct column_row *row = array_add(&report->rows);
        if (!row)
            return -ENOMEM;
        sum->flags &= ~(uint64_t)NODE_POOLED; /* the pool is in the sum */
        *row = (struct column_row){scope, sum};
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
    columns_put_totals_json(json, profile, &profile->merged);
    json_open(json, "scopes", '[');
    for (uint32_t i = 0; i < report.shown; i++) {
        json_open(json, NULL, '{');
        columns_put_json(json, profile, report.rows.at[i]);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_number(json, "omitted", report.rows.count - report.shown);
    report_close(&report);
    return error;
}

static struct classic_row classic_row(const struct profile *profile, const struct column_row *shown)
{
    const struct stats *stats = shown->stats;
    const struct name_entry *scope = &profile->names.list.at[shown->scope];
    return (struct classic_row){stats->total_ns, stats->self_ns,    stats->calls + stats->open,
                                stats->untimed,  stats->unassigned, scope->text,
                                scope->length};
}

static void put_classic(const struct report *report, const struct profile *profile,
                        struct sink *sink)
{
    uint64_t clock_ns = profile->merged.list.at[0].stats.total_ns + profile_overhead_ns(profile);
    bool is_first_note = true;
    classic_put_head(sink, clock_ns);
    for (uint32_t i = 0; i < report->shown; i++) {
        struct classic_row row = classic_row(profile, &report->rows.at[i]);
        classic_put_row(sink, &row, clock_ns);
    }
    for (uint32_t i = 0; i < report->shown; i++) {
        struct classic_row row = classic_row(profile, &report->rows.at[i]);
        classic_put_note(sink, &row, &is_first_note);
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
        struct column_table table;
        columns_start(&table, profile, &profile->merged, COLUMN_SELF, report.sort);
        for (uint32_t i = 0; i < report.shown; i++)
            columns_add(&table, 0, report.rows.at[i]);
        error = columns_finish(&table, screen, report.rows.count - report.shown);
    }
    report_close(&report);
    return error;
}
