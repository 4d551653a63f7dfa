#include "core/report/classic_table.h"

#include "core/util/utf8.h"

#include <inttypes.h>

/* Whole numbers throughout, since %f would follow the host's locale. */
static void put_fixed(struct sink *sink, int width, uint64_t units, int decimals)
{
    uint64_t one = decimals == 3 ? 1000 : 100000;
    sink_printf(sink, "%*" PRIu64 ".%0*" PRIu64, width - decimals - 1, units / one, decimals,
                units % one);
}

static void put_ms(struct sink *sink, int width, uint64_t ns)
{
    put_fixed(sink, width, (ns + NS_PER_US / 2) / NS_PER_US, 3);
}

static void put_ratio(struct sink *sink, uint64_t ns, uint64_t clock_ns)
{
    double ratio = clock_ns ? (double)min_u64(ns, clock_ns) / (double)clock_ns : 0;
    put_fixed(sink, 7, (uint64_t)(ratio * 200000 + 1) / 2, 5);
}

void classic_put_head(struct sink *sink, uint64_t clock_ns)
{
    sink_puts(sink, "Total Time ");
    put_ms(sink, 10, clock_ns);
    sink_puts(sink,
              " ms\n\n"
              "Function   Function  Function  Function        Function\n"
              "+ child     only     + child   only            only\n"
              "  time      time     ratio     ratio     Count  time/count  Function Name\n\n");
}

static int digits(uint64_t value)
{
    int count = 1;
    for (; value >= 10; value /= 10)
        count++;
    return count;
}

void classic_put_row(struct sink *sink, const struct classic_row *row, uint64_t clock_ns)
{
    /* No time exceeds the total, so its width keeps every row in line. */
    int width = digits(clock_ns / NS_PER_MS) + 4;
    put_ms(sink, width > 6 ? width : 6, row->total_ns);
    sink_puts(sink, " ");
    put_ms(sink, width > 7 ? width : 7, row->self_ns);
    sink_puts(sink, "  ");
    put_ratio(sink, row->total_ns, clock_ns);
    sink_puts(sink, "   ");
    put_ratio(sink, row->self_ns, clock_ns);
    sink_printf(sink, " %7" PRIu64 " ", row->calls);
    put_ms(sink, 10, row->self_ns / max_u64(excess_u64(row->calls, row->unassigned), 1));
    sink_puts(sink, "    ");
    utf8_put_escaped(sink, row->text, row->text_length);
    sink_puts(sink, ",\n");
}

void classic_put_note(struct sink *sink, const struct classic_row *row, bool *is_first)
{
    if (!row->untimed)
        return;
    sink_puts(sink, *is_first ? "\n~ " : "~ ");
    *is_first = false;
    utf8_put_escaped(sink, row->text, row->text_length);
    sink_printf(
        sink, ": %" PRIu64 " of %" PRIu64 " calls were counted but not timed; their time is %s.\n",
        row->untimed, row->calls,
        row->unassigned < row->untimed ? "an estimate" : "in their callers'");
}
