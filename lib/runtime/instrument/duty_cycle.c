#include "runtime/instrument/duty_cycle.h"

#include "core/aggregate/call_tree.h"
#include "runtime/process/os.h"
#include "runtime/process/settings.h"
#include "runtime/record/names.h"

#define TIMING_NS (200 * NS_PER_US)
#define COUNTING_NS (3 * NS_PER_MS)
#define PACING_NS (15 * NS_PER_MS)
/* The functions that set the pace make at most this part of the calls, and need so many. */
#define PACERS_PART 8
#define LEAST_PACED 50
#define SHORTEST_REST_NS (200 * NS_PER_MS)
#define LONGEST_REST_NS (60 * NS_PER_S)
/* Turns get this share of the budget. */
#define CYCLE_SHARE 0.5
/* The rate from before weighs as much as this much CPU time in a cycle, which may find the host
 * idle. */
#define EARLIER_RATE_NS 200e3
/* How much of the earlier cycles' sums each new one leaves. */
#define FADING 0.8

uint32_t duty_cycle_phase;

static struct {
    uint64_t due_ns, phase_began_ns, rest_began_ns;
    uint64_t phase_cpu_ns, caught_up_cpu_ns; /* the host's CPU time at those two moments */
    uint64_t cycle_cpu_ns;                   /* and at the end of the last cycle */
    uint64_t own_cpu_ns;
    double timing_cpu_ns, counting_cpu_ns;
    double counted, paced; /* in the second part: all calls, and those of the pacers */
    /* Sums over the recent cycles. */
    struct {
        double timed, timing_cpu_ns, timing_ns;
        double counted, work_ns;
        double paced, paced_if_slowed;
        double cost_ns, cycles;
    } recent;
} cycle;

static uint64_t host_cpu_ns(void)
{
    uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return excess_u64(clock_ns(CLOCK_PROCESS_CPUTIME_ID), own_ns);
}

/* A running thread's time reaches the process's clock at the next tick, or when its own is read. */
static uint64_t exact_host_cpu_ns(const struct segment *segment)
{
    EACH_LIVE_SLOT (slot, segment)
        clock_ns(os_thread_clock(slot_tid(slot)));
    return host_cpu_ns();
}

/* Of all live threads together. */
static uint64_t tallied(const struct segment *segment, uint32_t name)
{
    uint64_t calls = 0;
    for (struct slot *slot = slot_first(segment); slot; slot = slot_at(segment, slot->next)) {
        const struct call_counter *counter =
            slot_is_live(slot) ? slot_counter(segment, slot, name) : NULL;
        calls += counter ? load_relaxed(&counter->untimed) : 0;
    }
    return calls;
}

static uint32_t timed_so_far(const struct call_rate *call_rate)
{
    return call_rate->timed_before + (uint32_t)call_rate->timed;
}

static void add_missed(struct segment *segment, uint32_t name, uint64_t calls, double variance)
{
    struct node *node = tree_untimed_node(segment, &segment->header->spans, name);
    uint64_t *count = tree_untimed(segment, &segment->header->spans, name);
    if (node && variance > 0)
        tree_add_weights(segment, node, &(struct weights){.calls_variance = variance});
    journal_note(segment, count, *count + calls);
    journal_commit(segment);
    segment->call_rates[name].missed += calls;
}

static void catch_up_to(struct segment *segment, uint64_t cpu_ns)
{
    double passed_ns = (double)excess_u64(cpu_ns, cycle.caught_up_cpu_ns);
    cycle.caught_up_cpu_ns = max_u64(cpu_ns, cycle.caught_up_cpu_ns);
    for (uint32_t name = NAME_FIRST_FREE, count = names_count(); name < count; name++) {
        struct call_rate *call_rate = &segment->call_rates[name];
        if (!call_rate->is_resting || call_rate->cycle.rate <= 0)
            continue;
        double owed = call_rate->cycle.rate * passed_ns + call_rate->cycle.owed;
        uint64_t calls = round_u64(owed);
        call_rate->cycle.owed = (float)(owed - (double)calls);
        add_missed(segment, name, calls, 0);
    }
}

void duty_cycle_catch_up(struct segment *segment)
{
    if (segment->header->info.functions_resting && duty_cycle_phase == CYCLE_NONE)
        catch_up_to(segment, host_cpu_ns());
}

void duty_cycle_hurry(void)
{
    if (duty_cycle_phase == CYCLE_NONE)
        cycle.due_ns = 0;
}

static uint64_t enter_phase(const struct segment *segment, enum cycle_phase phase)
{
    uint64_t before_ns = cycle.phase_cpu_ns;
    store_relaxed(&duty_cycle_phase, phase);
    cycle.phase_cpu_ns = exact_host_cpu_ns(segment);
    cycle.phase_began_ns = clock_ns(CLOCK_MONOTONIC);
    return excess_u64(cycle.phase_cpu_ns, before_ns);
}

static double ratio(double part, double whole, double otherwise)
{
    return part > 0 && whole > 0 ? part / whole : otherwise;
}

/* What a timed call costs is seen from how much it slows the host down. */
static void begin_timing(struct segment *segment, duty_cycle_switch *set_patched)
{
    double scope_ns = (double)segment->header->info.scope_cost_ns;
    double work_ns = ratio(cycle.recent.work_ns, cycle.recent.counted, scope_ns);
    double slowed_ns =
        ratio(cycle.recent.timing_cpu_ns, cycle.recent.timed, work_ns + 2 * scope_ns);
    double timing_ns = ratio(cycle.recent.timing_ns, cycle.recent.cycles, TIMING_NS);
    uint64_t rest_ns = clock_ns(CLOCK_MONOTONIC) - cycle.rest_began_ns;
    cycle.own_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    rest_ns = min_u64(max_u64(rest_ns, SHORTEST_REST_NS),
                      cycle.rest_began_ns ? LONGEST_REST_NS : SHORTEST_REST_NS);
    segment->cycle.weight = (uint32_t)min_u64(
        max_u64(round_u64((double)rest_ns / timing_ns * slowed_ns / work_ns), 2), LONGEST_PERIOD);
    segment->cycle.cost_ns =
        (uint32_t)min_u64(round_u64((slowed_ns - work_ns - scope_ns) / 2), round_u64(8 * scope_ns));
    for (uint32_t name = NAME_FIRST_FREE, count = names_count(); name < count; name++) {
        struct call_rate *call_rate = &segment->call_rates[name];
        call_rate->cycle.takes_part = call_rate->cycle.is_patched = call_rate->is_resting;
        call_rate->cycle.timed_before = timed_so_far(call_rate);
        call_rate->cycle.untimed_before =
            call_rate->is_resting ? (uint32_t)tallied(segment, name) : 0;
    }
    set_patched(segment);
    enter_phase(segment, CYCLE_TIMING);
    catch_up_to(segment, cycle.phase_cpu_ns);
    cycle.due_ns = cycle.phase_began_ns + TIMING_NS;
}

uint64_t duty_cycle_end_timing(const struct segment *segment)
{
    if (duty_cycle_phase != CYCLE_TIMING || clock_ns(CLOCK_MONOTONIC) < cycle.due_ns)
        return 0;
    uint64_t began_ns = cycle.phase_began_ns;
    cycle.timing_cpu_ns = (double)enter_phase(segment, CYCLE_COUNTING);
    cycle.recent.timing_ns =
        FADING * cycle.recent.timing_ns + (double)(cycle.phase_began_ns - began_ns);
    return cycle.due_ns = cycle.phase_began_ns + COUNTING_NS;
}

/* Since this was last asked. A thread that has been retired meanwhile has taken its counter along.
 */
static uint32_t take_count(const struct segment *segment, uint32_t name)
{
    struct call_rate *call_rate = &segment->call_rates[name];
    uint32_t before = call_rate->cycle.untimed_before;
    call_rate->cycle.untimed_before = (uint32_t)tallied(segment, name);
    return (int32_t)(call_rate->cycle.untimed_before - before) > 0
               ? call_rate->cycle.untimed_before - before
               : 0;
}

/* The pacers differ from cycle to cycle. */
static void begin_pacing(struct segment *segment, duty_cycle_switch *set_patched)
{
    uint32_t count = names_count(), first = (uint32_t)(cycle.phase_began_ns % count);
    cycle.counting_cpu_ns = (double)enter_phase(segment, CYCLE_NONE);
    cycle.counted = cycle.paced = 0;
    for (uint32_t name = NAME_FIRST_FREE; name < count; name++) {
        struct call_rate *call_rate = &segment->call_rates[name];
        call_rate->cycle.counted = call_rate->cycle.takes_part ? take_count(segment, name) : 0;
        cycle.counted += call_rate->cycle.counted;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct call_rate *call_rate = &segment->call_rates[(first + i) % count];
        call_rate->cycle.is_patched =
            call_rate->cycle.takes_part && call_rate->cycle.counted &&
            cycle.paced + call_rate->cycle.counted <= cycle.counted / PACERS_PART;
        cycle.paced += call_rate->cycle.is_patched ? call_rate->cycle.counted : 0;
    }
    set_patched(segment);
    enter_phase(segment, CYCLE_PACING);
    cycle.due_ns = cycle.phase_began_ns + (cycle.paced < LEAST_PACED ? 0 : PACING_NS);
}

/* The host's CPU time less what counting that many calls takes, if each costs as much as a timed
 * scope. Of calls that do next to nothing, what is left is mostly the error of that. */
static double less_counting_ns(const struct segment *segment, double cpu_ns, double calls)
{
    double left_ns = cpu_ns - calls * (double)segment->header->info.scope_cost_ns;
    return left_ns > cpu_ns / 8 ? left_ns : cpu_ns / 8;
}

/* The change of a rate from cycle to cycle shows how far off it may have been in between. */
static void set_rate(struct segment *segment, uint32_t name, double work_ns, double doubt,
                     double since_ns)
{
    struct call_rate *call_rate = &segment->call_rates[name];
    double earlier = call_rate->cycle.rate, earlier_ns = earlier > 0 ? EARLIER_RATE_NS : 1;
    double rate = (call_rate->cycle.counted + earlier * earlier_ns) / (work_ns + earlier_ns);
    double change = earlier > 0 ? (rate - earlier) * since_ns : 0, off = doubt * earlier * since_ns;
    call_rate->cycle.rate = (float)rate;
    add_missed(segment, name, 0, change * change / 2 + off * off + 1);
}

static void end_cycle(struct segment *segment, duty_cycle_switch *set_patched)
{
    double pacing_cpu_ns = (double)enter_phase(segment, CYCLE_NONE), timed = 0, paced = 0;
    uint32_t count = names_count();
    for (uint32_t name = NAME_FIRST_FREE; name < count; name++) {
        struct call_rate *call_rate = &segment->call_rates[name];
        uint32_t calls = call_rate->cycle.is_patched ? take_count(segment, name) : 0;
        paced += calls;
        call_rate->cycle.owed -= (float)calls;
        timed += call_rate->cycle.takes_part
                     ? timed_so_far(call_rate) - call_rate->cycle.timed_before
                     : 0;
        call_rate->cycle.is_patched = false;
    }
    set_patched(segment);

    bool has_pace = cycle.paced >= LEAST_PACED;
    double pacing_ns = less_counting_ns(segment, pacing_cpu_ns, paced);
    cycle.recent.paced = FADING * cycle.recent.paced + (has_pace ? paced : 0);
    cycle.recent.paced_if_slowed =
        FADING * cycle.recent.paced_if_slowed +
        (has_pace ? ratio(cycle.paced, cycle.counting_cpu_ns, 0) * pacing_ns : 0);
    double work_ns = less_counting_ns(segment, cycle.counting_cpu_ns, cycle.counted);
    double doubt = ratio(cycle.counting_cpu_ns - work_ns, work_ns, 0), counted = cycle.counted;
    if (cycle.recent.paced >= LEAST_PACED &&
        cycle.recent.paced_if_slowed >= cycle.recent.paced / 8) {
        work_ns = cycle.counting_cpu_ns * cycle.recent.paced_if_slowed / cycle.recent.paced;
        doubt = 0;
    }
    double since_ns = (double)excess_u64(cycle.phase_cpu_ns, cycle.cycle_cpu_ns);
    for (uint32_t name = NAME_FIRST_FREE; name < count; name++) {
        if (segment->call_rates[name].cycle.takes_part)
            set_rate(segment, name, work_ns, doubt, since_ns);
    }
    /* The calls of the first two parts have been seen. */
    cycle.caught_up_cpu_ns += round_u64(cycle.timing_cpu_ns + cycle.counting_cpu_ns);
    cycle.cycle_cpu_ns = cycle.phase_cpu_ns;

    double cost_ns = cycle.timing_cpu_ns +
                     (cycle.counted + paced) * (double)segment->header->info.scope_cost_ns +
                     (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cycle.own_cpu_ns);
    cycle.recent.timed = FADING * cycle.recent.timed + timed;
    cycle.recent.timing_cpu_ns = FADING * cycle.recent.timing_cpu_ns + cycle.timing_cpu_ns;
    cycle.recent.counted = FADING * cycle.recent.counted + counted;
    cycle.recent.work_ns = FADING * cycle.recent.work_ns + work_ns;
    cycle.recent.cost_ns = FADING * cycle.recent.cost_ns + cost_ns;
    cycle.recent.cycles = FADING * cycle.recent.cycles + 1;

    /* The rest is as long as it takes to earn what a cycle costs, and varies so that work that
     * comes periodically cannot hide. */
    cycle.rest_began_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t rest_ns = round_u64(cycle.recent.cost_ns / cycle.recent.cycles * BUDGET_ALL_PPM /
                                 CYCLE_SHARE / (double)max_u64(settings.budget_ppm, 1));
    rest_ns = max_u64(min_u64(rest_ns, LONGEST_REST_NS), SHORTEST_REST_NS);
    cycle.due_ns =
        cycle.rest_began_ns + rest_ns / 2 + rest_ns / 1021 * (cycle.rest_began_ns % 1021);
}

uint64_t duty_cycle_review(struct segment *segment, duty_cycle_switch *set_patched)
{
    if (duty_cycle_phase != CYCLE_TIMING)
        segment->cycle.cost_ns = 0;
    if (duty_cycle_phase == CYCLE_NONE)
        segment->cycle.weight = 0;
    if (duty_cycle_phase == CYCLE_NONE && !segment->header->info.functions_resting) {
        cycle.rest_began_ns = 0;
        return UINT64_MAX;
    }
    if (clock_ns(CLOCK_MONOTONIC) < cycle.due_ns)
        return cycle.due_ns;
    if (duty_cycle_phase == CYCLE_COUNTING)
        begin_pacing(segment, set_patched);
    else if (duty_cycle_phase == CYCLE_PACING)
        end_cycle(segment, set_patched);
    else if (duty_cycle_phase == CYCLE_NONE)
        begin_timing(segment, set_patched);
    return cycle.due_ns;
}

void duty_cycle_break_off(struct segment *segment, duty_cycle_switch *set_patched)
{
    if (duty_cycle_phase == CYCLE_NONE)
        return;
    store_relaxed(&duty_cycle_phase, CYCLE_NONE);
    for (uint32_t name = NAME_FIRST_FREE, count = names_count(); name < count; name++)
        segment->call_rates[name].cycle.is_patched = false;
    set_patched(segment);
}

void duty_cycle_reset(void)
{
    store_relaxed(&duty_cycle_phase, CYCLE_NONE);
    cycle = (__typeof__(cycle)){0};
}
