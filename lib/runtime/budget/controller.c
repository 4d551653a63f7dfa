#include "runtime/budget/controller.h"

#include "core/shm/span_table.h"
#include "runtime/budget/policy.h"
#include "runtime/instrument/function_switch.h"
#include "runtime/process/os.h"
#include "runtime/process/settings.h"
#include "runtime/record/kernel_tick.h"
#include "runtime/record/names.h"
#include "runtime/record/writer.h"

#include <sys/mman.h>

#define COUNTED_CALLS 1000
#define WINDOW_NS (250 * NS_PER_MS)
/* What a span costs its threads: two reads of the system clock and eight atomic changes. */
#define SPAN_COST_NS 130
/* Trying a function that is still too hot makes a flood, which takes about this long to end. */
#define FLOOD_NS (20 * NS_PER_MS)

/* Private memory that the child of a fork inherits. */
static struct {
    struct call_rate *call_rates;
    struct name_period *periods;
    uint32_t capacity;
} table;

/* The stretch of time that is being measured. */
static struct {
    uint64_t start_ns, process_cpu_ns, collector_cpu_ns;
    uint64_t busiest_thread_calls;
    uint32_t budget_ppm;
    double drain_ns;
    bool is_over, is_shedding;
} window;

static double counting_ns;

static void open_window(uint64_t now_ns)
{
    window.start_ns = now_ns;
    window.process_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    window.collector_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    window.busiest_thread_calls = 0;
}

static void time_every_name(struct process_info *info)
{
    for (uint32_t name = NAME_OTHER, count = names_count(); name < count; name++)
        names_shed(name, 0);
    window.is_over = window.is_shedding = false;
    window.budget_ppm = settings.budget_ppm;
    info->shed_names = 0;
    store_relaxed(&session_get()->span_period, 0);
}

/* A span's last name is not known when it begins, so all of them share what their names were
 * granted. */
static void shed_spans(const struct segment *segment, uint32_t count)
{
    double calls = 0, granted = 0;
    for (const struct name_period *period_of = table.periods; period_of < table.periods + count;
         period_of++) {
        if (load_relaxed(&segment_name(segment, period_of->name)->kind) != NAME_SPAN)
            continue;
        calls += table.call_rates[period_of->name].calls_per_ns;
        granted +=
            table.call_rates[period_of->name].calls_per_ns / (double)max_u64(period_of->period, 1);
    }
    store_relaxed(&session_get()->span_period,
                  granted < calls ? (uint32_t)min_u64(round_u64(calls / granted), SPAN_MOST_WEIGHT)
                                  : 0);
}

static size_t table_bytes(uint32_t capacity)
{
    return capacity * (sizeof *table.call_rates + sizeof *table.periods);
}

bool budget_start(struct segment *segment)
{
    uint32_t capacity = UINT32_C(2) << (31 - __builtin_clz(segment->geometry.name_capacity - 1));
    if (table.call_rates)
        munmap(table.call_rates, table_bytes(table.capacity));
    table.call_rates = pages_map(table_bytes(capacity));
    if (!table.call_rates)
        return false;
    table.periods = (struct name_period *)(table.call_rates + capacity);
    table.capacity = capacity;
    segment->call_rates = table.call_rates;
    segment->call_rate_mask = capacity - 1;
    time_every_name(&segment->header->info);
    open_window(clock_ns(CLOCK_MONOTONIC));
    return true;
}

void budget_note_thread(struct segment *segment, struct slot *slot)
{
    uint64_t calls = excess_u64(slot->event_count, slot->events_noted);
    slot->events_noted = slot->event_count;
    for (uint32_t name = 0, count = names_count(); name < count; name++) {
        struct call_counter *counter = slot_counter(segment, slot, name);
        if (!counter) {
            name |= PAGE_COUNTERS - 1;
            continue;
        }
        uint32_t untimed = (uint32_t)load_relaxed(&counter->untimed) - counter->noted;
        if (!untimed)
            continue;
        counter->noted += untimed;
        table.call_rates[name].untimed += untimed;
        calls += untimed;
    }
    window.busiest_thread_calls = max_u64(window.busiest_thread_calls, calls);
}

void budget_excuse(uint64_t cpu_ns)
{
    window.collector_cpu_ns += cpu_ns;
    window.process_cpu_ns += cpu_ns;
}

static uint64_t timing_ns(const struct segment *segment)
{
    const struct process_info *info = &segment->header->info;
    uint64_t scope_ns = info->scope_cost_ns * (info->functions_on ? FUNCTION_COST_FACTOR : 1);
    uint64_t calls = max_u64(segment->timed_calls, 1), spans = min_u64(segment->timed_spans, calls);
    return ((calls - spans) * scope_ns + spans * SPAN_COST_NS) / calls;
}

/* What a call of a shed name costs. The collector acts as a writer meanwhile. */
static double measure_counting_ns(void)
{
    const uint64_t gate = word_of_name(NAME_OTHER) | RINGPROF_GATE_SHED_ | WORD_ENTER;
    uint64_t untimed[2] = {0, 0}, counter = 0;
    /* Nothing may send this writer to the library: it sees no tick, and no call is timed. */
    struct writer writer = {.abi = {.untimed = untimed,
                                    .tallies = (char *)((uintptr_t)&counter - gate / WORD_ENTER),
                                    .random = UINT64_C(1) << 63,
                                    .coarse_clock = tick_nothing,
                                    .sample_head = tick_nothing}};
    struct ringprof_site_ site = {&gate};
    struct writer *own = writer_self();
    uint64_t quickest_ns = UINT64_MAX;
    writer_become(&writer);
    for (int try = 0; try < 5; try++) {
        uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < COUNTED_CALLS; i++) {
            struct ringprof_scope_ scope = ringprof_enter_(&site);
            ringprof_exit_(&scope);
        }
        quickest_ns = min_u64(quickest_ns, clock_ns(CLOCK_MONOTONIC) - start_ns);
    }
    writer_become(own);
    return (double)max_u64(quickest_ns, 1) / COUNTED_CALLS;
}

/* A flood costs a second's budget, or FLOOD_NS if that is more. So retries take at most half. */
static uint64_t retry_round_ns(void)
{
    uint64_t ppm = settings.budget_ppm;
    return ppm ? 2 * max_u64(NS_PER_S, FLOOD_NS * BUDGET_ALL_PPM / ppm) : UINT64_MAX;
}

static void close_window(struct segment *segment, uint64_t now_ns)
{
    struct process_info *info = &segment->header->info;
    EACH_LIVE_SLOT (slot, segment)
        budget_note_thread(segment, slot);
    uint32_t count = names_count();
    if (counting_ns == 0 && window.busiest_thread_calls)
        counting_ns = measure_counting_ns();
    struct load load = {
        .wall_ns = now_ns - window.start_ns,
        .process_ns = excess_u64(clock_ns(CLOCK_PROCESS_CPUTIME_ID), window.process_cpu_ns),
        .collector_ns = excess_u64(clock_ns(CLOCK_THREAD_CPUTIME_ID), window.collector_cpu_ns),
        .busiest_thread_calls = window.busiest_thread_calls,
        .timing_ns = (double)timing_ns(segment),
        .counting_ns = counting_ns,
        .drain_ns = window.drain_ns,
        .budget_ppm = settings.budget_ppm,
        .was_over = window.is_over,
        .was_shedding = window.is_shedding,
    };
    struct decision decision = policy_decide(&load, table.call_rates, count, table.periods);
    info->cost_ppm = decision.cost_ppm;
    info->counting_ppm = decision.counting_ppm;
    for (uint32_t i = 0; i < decision.count; i++)
        names_shed(table.periods[i].name, table.periods[i].period);
    shed_spans(segment, decision.count);
    functions_follow_budget(segment, load.wall_ns, retry_round_ns());
    info->shed_names = 0;
    for (uint32_t i = 0; i < decision.count; i++)
        info->shed_names += names_period(table.periods[i].name) != 0;
    if (window.is_shedding && !info->shed_names)
        time_every_name(info);
    window.is_shedding = info->shed_names;
    window.is_over = decision.is_over;
    window.drain_ns = decision.drain_ns;
    segment->timed_calls = segment->timed_spans = 0;
    open_window(now_ns);
}

uint64_t budget_review(struct segment *segment, uint64_t now_ns)
{
    struct process_info *info = &segment->header->info;
    if (window.budget_ppm < settings.budget_ppm && info->functions_resting)
        functions_retry(segment);
    if (window.budget_ppm != settings.budget_ppm)
        time_every_name(info);
    /* A flood is not left to run for a whole window: once it has used a second's budget, we act. */
    bool is_flood = settings.budget_ppm < BUDGET_ALL_PPM &&
                    now_ns >= window.start_ns + 10 * NS_PER_MS &&
                    segment->timed_calls * timing_ns(segment) * 2 >
                        NS_PER_S / BUDGET_ALL_PPM * settings.budget_ppm;
    if (is_flood || now_ns >= window.start_ns + WINDOW_NS)
        close_window(segment, now_ns);
    return window.is_over ? window.start_ns + WINDOW_NS : UINT64_MAX;
}
