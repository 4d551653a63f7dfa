/* A state in Prometheus's text format. */
#include "core/util/clock.h"
#include "core/util/utf8.h"
#include "export/formats.h"
#include "export/prometheus_state.h"
#include "text/heading.h"

#include <stdio.h>

#define DURATION "ringprof_scope_duration_seconds"
#define LABELS_BYTES (8 * (NAME_MAX_BYTES + LABEL_BYTES) + 64)

/* The format has an escape for a newline, and none for the other controls. So those are spelled
 * out, and a terminal that shows the text obeys none. */
char *prometheus_spell_label(const char *text, size_t length, char *label)
{
    unsigned char valid[4 * NAME_MAX_BYTES];
    char *end = label;
    length = utf8_make_valid(text, length, (char *)valid);
    for (size_t i = 0; i < length; i++) {
        bool is_high_control = valid[i] == 0xc2 && valid[i + 1] < 0xa0;
        unsigned char byte = valid[i += is_high_control];
        if (byte == '\n' || byte == '"' || byte == '\\')
            end += sprintf(end, "\\%c", byte == '\n' ? 'n' : byte);
        else if (byte && (byte < ' ' || byte == 0x7f || is_high_control))
            end += sprintf(end, "\\\\x%02x", byte);
        else
            *end++ = (char)(byte ? byte : '?');
    }
    *end = '\0';
    return label;
}

/* Without the closing brace. Empty if the metric is not of that family, or its service is gone. */
static size_t spell_labels(const struct metric_state *metric_state, const struct metric *metric,
                           bool of_functions, char labels[LABELS_BYTES])
{
    static const char *const kinds[METRIC_KINDS] = {"\"", "\",kind=\"idle\"", "\",kind=\"span\"",
                                                    "\""};
    const struct service *service = &metric_state->services.at[metric->service];
    if ((metric->kind == METRIC_FUNCTION) != of_functions ||
        !(service->states[PROCESS_LIVE] + service->states[PROCESS_STALE] +
          service->states[PROCESS_EXITED] + service->states[PROCESS_DIED]))
        return 0;
    char *end = stpcpy(stpcpy(labels, "{service=\""), service->name);
    end = stpcpy(end, of_functions ? "\",function=\"" : "\",scope=\"");
    return (size_t)(stpcpy(stpcpy(end, metric->name), kinds[metric->kind]) - labels);
}

static void put_family(struct sink *sink, const char *name, const char *type, const char *help)
{
    sink_printf(sink, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_line(struct sink *sink, const char *name, const char *labels, const char *bound,
                     uint64_t value, bool is_ns)
{
    char fraction[] = ".000000000";
    sink_puts(sink, name);
    sink_puts(sink, labels);
    if (bound) {
        sink_puts(sink, ",le=\"");
        sink_puts(sink, bound);
    }
    sink_puts(sink, bound ? "\"} " : "} ");
    sink_put_number(sink, is_ns ? value / NS_PER_S : value);
    for (size_t at = strlen(fraction) - 1; is_ns && at; at--, value /= 10)
        fraction[at] = (char)('0' + value % 10);
    sink_puts(sink, is_ns ? fraction : "");
    sink_put(sink, "\n", 1);
}

static void put_counters(const struct metric_state *metric_state, struct sink *sink)
{
    static const struct {
        const char *name, *help;
        enum counter counter;
        bool of_functions;
    } families[] = {{"ringprof_scope_calls_total", "Finished calls, timed or not.", COUNTER_CALLS},
                    {"ringprof_scope_untimed_calls_total", "Those of them that were not timed.",
                     COUNTER_UNTIMED},
                    {"ringprof_scope_self_seconds_total",
                     "Time in the scope, less that in the scopes inside it.", COUNTER_SELF_NS},
                    {"ringprof_function_samples_total", "Samples taken in the function itself.",
                     COUNTER_CALLS, true}};
    char labels[LABELS_BYTES];
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        enum counter counter = families[family].counter;
        put_family(sink, families[family].name, "counter", families[family].help);
        for (uint32_t i = 0; i < metric_state->metrics.count; i++) {
            const struct metric *metric = &metric_state->metrics.at[i];
            if (spell_labels(metric_state, metric, families[family].of_functions, labels))
                put_line(sink, families[family].name, labels, NULL, metric->served.of[counter],
                         counter == COUNTER_SELF_NS);
        }
    }
}

static void put_histograms(const struct metric_state *metric_state, struct sink *sink)
{
    char labels[LABELS_BYTES];
    put_family(sink, DURATION, "histogram",
               "How long the calls took; an estimate where some were not timed.");
    for (uint32_t i = 0; i < metric_state->metrics.count; i++) {
        const uint64_t *counters = metric_state->metrics.at[i].served.of;
        uint64_t calls = 0;
        if (!spell_labels(metric_state, &metric_state->metrics.at[i], false, labels))
            continue;
        for (int at = 0; at <= METRIC_BOUNDS; at++)
            put_line(sink, DURATION "_bucket", labels,
                     at < METRIC_BOUNDS ? metric_bounds[at].text : "+Inf",
                     calls += counters[COUNTER_BUCKETS + at], false);
        put_line(sink, DURATION "_sum", labels, NULL, counters[COUNTER_TIMED_NS], true);
        put_line(sink, DURATION "_count", labels, NULL, calls, false);
    }
}

static void put_gauges(const struct metric_state *metric_state, struct sink *sink)
{
    static const char *const gauges[][2] = {
        {"ringprof_processes", "Processes that the daemon knows."},
        {"ringprof_memory_bytes", "What profiling takes in the live processes."},
        {"ringprof_cost_ratio",
         "What profiling costs the dearest process, as a share of its time."},
        {"ringprof_missing_processes", "Processes whose calls the daemon did not get."},
        {"ringprof_resident_bytes", "The resident memory of the live processes, added up."},
        {"ringprof_lost_samples",
         "Samples that were lost, of the processes that the daemon knows."},
        {"ringprof_unsampled_threads", "Threads of the live processes that cannot be sampled."}};
    char labels[LABELS_BYTES];
    for (size_t gauge = 0; gauge < COUNT_OF(gauges); gauge++) {
        put_family(sink, gauges[gauge][0], "gauge", gauges[gauge][1]);
        for (uint32_t i = 0; i < metric_state->services.count * PROCESS_STATES; i++) {
            const struct service *service = &metric_state->services.at[i / PROCESS_STATES];
            const uint64_t values[] = {service->states[i % PROCESS_STATES],
                                       service->memory_bytes,
                                       service->cost_ppm * (NS_PER_S / BUDGET_ALL_PPM),
                                       service->missing,
                                       service->resident_bytes,
                                       service->lost_samples,
                                       service->unsampled_threads};
            snprintf(labels, sizeof labels,
                     gauge ? "{service=\"%s\"" : "{service=\"%s\",state=\"%s\"", service->name,
                     heading_state(&(struct process_info){.state = i % PROCESS_STATES}));
            if (service->shown == i / PROCESS_STATES && (!gauge || i % PROCESS_STATES == 0))
                put_line(sink, gauges[gauge][0], labels, NULL, values[gauge], gauge == 2);
        }
    }
}

void prometheus_put_metric_state(const struct metric_state *metric_state, struct sink *sink)
{
    put_counters(metric_state, sink);
    put_histograms(metric_state, sink);
    put_gauges(metric_state, sink);
}

int prometheus_put(struct profile *profile, const struct request *request, struct sink *sink)
{
    (void)request;
    struct metric_state metric_state = {0};
    int error = metrics_update(&metric_state, profile, clock_ns(CLOCK_REALTIME));
    if (!error)
        prometheus_put_metric_state(&metric_state, sink);
    metrics_free(&metric_state);
    return error ? error : sink->error;
}
