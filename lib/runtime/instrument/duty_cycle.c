#include "runtime/instrument/duty_cycle.h"

#include "core/aggregate/call_tree.h"
#include "runtime/instrument/pacers.h"
#include "runtime/process/os.h"
#include "runtime/process/settings.h"
#include "runtime/record/names.h"

#define TIMING_NS (200 * NS_PER_US)
#define COUNTING_NS (3 * NS_PER_MS)
#define PACING_NS (15 * NS_PER_MS)
#define SHORTEST_REST_NS (200 * NS_PER_MS)
#define LONGEST_REST_NS (60 * NS_PER_S)
/* Cycles get this share of the budget, of which pacers that stay for a whole rest take the second.
 */
#define CYCLE_SHARE 0.3
#define STAYING_SHARE 0.1
/* The rate from before weighs as much as this much CPU time in a cycle, which may find the host
 * idle. */
#define EARLIER_RATE_NS 200e3

uint32_t duty_cycle_phase;

static struct {
    uint64_t due_ns, phase_began_ns, rest_began_ns;
    uint64_t phase_cpu_ns, caught_up_cpu_ns; /* the host's CPU time at those two moments */
    uint64_t cycle_cpu_ns;                   /* and at the end of the last cycle */
    uint64_t own_cpu_ns, next_ns;
    bool is_hurried;
    struct pacers pacers;
    double timing_cpu_ns, counting_cpu_ns;
    double counted; /* in the second part */
    /* Sums over the recent cycles. */
    struct {
        double timed, timing_cpu_ns, timing_ns;
        double counted, counting_cpu_ns, work_ns;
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
        clock_ns(clock_of_thread(slot_tid(slot)));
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
        if (!call_rate->is_resting ||
            (duty_cycle_phase == CYCLE_PACING && call_rate->cycle.is_patched))
            continue;
        double owed = call_rate->cycle.rate * passed_ns + call_rate->cycle.owed;
        uint64_t calls = round_u64(owed);
        call_rate->cycle.owed = (float)(owed - (double)calls);
        if (calls)
            add_missed(segment, name, calls, 0);
    }
}

static bool is_resting(void)
{
    return duty_cycle_phase == CYCLE_NONE || duty_cycle_phase == CYCLE_PACING;
}

void duty_cycle_catch_up(struct segment *segment)
{
    if (segment->header->info.functions_resting && is_resting())
        catch_up_to(segment, host_cpu_ns());
}

void duty_cycle_hurry(void)
{
    cycle.is_hurried = true;
    if (duty_cycle_phase == CYCLE_NONE ||
        (duty_cycle_phase == CYCLE_PACING && cycle.pacers.stay > 0))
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
    cycle.is_hurried = false;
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

/* The rest is as long as it takes to earn what a cycle costs, and varies so that work that comes
 * periodically cannot hide. */
static void plan_rest(double cost_ns)
{
    double share = CYCLE_SHARE - (cycle.pacers.stay > 0 ? STAYING_SHARE : 0);
    cycle.recent.cost_ns = FADING * cycle.recent.cost_ns + cost_ns;
    cycle.recent.cycles = FADING * cycle.recent.cycles + 1;
    cycle.rest_began_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t rest_ns = round_u64(cycle.recent.cost_ns / cycle.recent.cycles * BUDGET_ALL_PPM /
                                 share / (double)max_u64(settings.budget_ppm, 1));
    rest_ns = max_u64(min_u64(rest_ns, LONGEST_REST_NS), SHORTEST_REST_NS);
    cycle.next_ns =
        cycle.rest_began_ns + rest_ns / 2 + rest_ns / 1021 * (cycle.rest_began_ns % 1021);
}

static void begin_pacing(struct segment *segment, duty_cycle_switch *set_patched)
{
    double scope_ns = (double)segment->header->info.scope_cost_ns;
    cycle.counting_cpu_ns = (double)enter_phase(segment, CYCLE_NONE);
    cycle.counted = 0;
    EACH_TAKING_PART (call_rate, segment->call_rates, names_count()) {
        call_rate->cycle.counted = take_count(segment, (uint32_t)(call_rate - segment->call_rates));
        cycle.counted += call_rate->cycle.counted;
    }
    double count_ns =
        max_double(scope_ns, ratio(cycle.recent.counting_cpu_ns - cycle.recent.work_ns,
                                   cycle.recent.counted, 0));
    double affordable_rate =
        ratio(STAYING_SHARE * (double)settings.budget_ppm / BUDGET_ALL_PPM, count_ns, 0);
    pacers_choose(&cycle.pacers, segment->call_rates, names_count(), (uint32_t)cycle.phase_began_ns,
                  cycle.is_hurried ? 0 : affordable_rate);
    bool has_pacers = cycle.pacers.calls >= LEAST_PACED;
    set_patched(segment);
    enter_phase(segment, CYCLE_PACING);
    /* The calls of the first two parts have been seen. */
    cycle.caught_up_cpu_ns += round_u64(cycle.timing_cpu_ns + cycle.counting_cpu_ns);
    double brief_calls =
        cycle.pacers.stay > 0 || !has_pacers ? 0 : cycle.pacers.calls * PACING_NS / COUNTING_NS;
    plan_rest(cycle.timing_cpu_ns + (cycle.counted + brief_calls) * scope_ns +
              (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cycle.own_cpu_ns));
    cycle.due_ns =
        cycle.phase_began_ns +
        max_u64(has_pacers ? PACING_NS : 0,
                round_u64(cycle.pacers.stay * (double)(cycle.next_ns - cycle.rest_began_ns)));
}

/* The host's CPU time less what counting that many calls takes, if each costs as much as a timed
 * scope. Of calls that do next to nothing, what is left is mostly the error of that. */
static double less_counting_ns(const struct segment *segment, double cpu_ns, double calls)
{
    double left_ns = cpu_ns - calls * (double)segment->header->info.scope_cost_ns;
    return left_ns > cpu_ns / 8 ? left_ns : cpu_ns / 8;
}

/* What a cycle has found. */
struct finding {
    double work_ns;    /* the CPU time that the counted calls would have taken without us */
    double doubt;      /* of that, as a part of it */
    double earlier_ns; /* how much the rate from before weighs */
    double pacing_ns;  /* CPU time for which calls have been added at that rate */
    double since_ns;   /* and since the last cycle */
};

/* The change of a rate from cycle to cycle shows how far off it may have been in between. */
static void set_rate(struct segment *segment, struct call_rate *call_rate, struct finding finding)
{
    double earlier = call_rate->cycle.rate, earlier_ns = earlier > 0 ? finding.earlier_ns : 1;
    double rate =
        (call_rate->cycle.counted + earlier * earlier_ns) / (finding.work_ns + earlier_ns);
    double change = earlier > 0 ? (rate - earlier) * finding.since_ns : 0;
    double off = finding.doubt * earlier * finding.since_ns;
    call_rate->cycle.rate = (float)rate;
    call_rate->cycle.owed +=
        call_rate->cycle.is_patched ? 0 : (float)((rate - earlier) * finding.pacing_ns);
    call_rate->cycle.is_patched = false;
    add_missed(segment, (uint32_t)(call_rate - segment->call_rates), 0,
               change * change / 2 + off * off + 1);
}

/* `slowed` is how many calls the pacers had while all were counted, and `paced` how many since. */
static struct finding judge(const struct segment *segment, double slowed, double paced,
                            double pacing_cpu_ns)
{
    bool has_pace = slowed >= LEAST_PACED;
    double pacing_ns = less_counting_ns(segment, pacing_cpu_ns, paced);
    struct finding finding = {less_counting_ns(segment, cycle.counting_cpu_ns, cycle.counted), 0,
                              EARLIER_RATE_NS, pacing_cpu_ns};
    /* In a steady mix each function keeps in step with the pacers. */
    if (cycle.pacers.stay > 0 && has_pace && pacing_cpu_ns > cycle.counting_cpu_ns) {
        finding.work_ns = slowed / (paced + 1) * pacing_ns;
        finding.earlier_ns = 1;
        return finding;
    }
    cycle.recent.paced = FADING * cycle.recent.paced + (has_pace ? paced : 0);
    cycle.recent.paced_if_slowed =
        FADING * cycle.recent.paced_if_slowed +
        (has_pace ? ratio(slowed, cycle.counting_cpu_ns, 0) * pacing_ns : 0);
    if (cycle.recent.paced >= LEAST_PACED && cycle.recent.paced_if_slowed >= cycle.recent.paced / 8)
        finding.work_ns = cycle.counting_cpu_ns * cycle.recent.paced_if_slowed / cycle.recent.paced;
    else
        finding.doubt = ratio(cycle.counting_cpu_ns - finding.work_ns, finding.work_ns, 0);
    return finding;
}

static void end_cycle(struct segment *segment, duty_cycle_switch *set_patched)
{
    double timed = 0, slowed = 0, paced = 0;
    catch_up_to(segment, exact_host_cpu_ns(segment));
    double pacing_cpu_ns = (double)enter_phase(segment, CYCLE_NONE);
    EACH_TAKING_PART (call_rate, segment->call_rates, names_count()) {
        timed += timed_so_far(call_rate) - call_rate->cycle.timed_before;
        if (!call_rate->cycle.is_patched)
            continue;
        slowed += call_rate->cycle.counted;
        paced += take_count(segment, (uint32_t)(call_rate - segment->call_rates));
    }
    struct finding finding = judge(segment, slowed, paced, pacing_cpu_ns);
    finding.since_ns = (double)excess_u64(cycle.phase_cpu_ns, cycle.cycle_cpu_ns);
    EACH_TAKING_PART (call_rate, segment->call_rates, names_count())
        set_rate(segment, call_rate, finding);
    set_patched(segment);
    cycle.cycle_cpu_ns = cycle.phase_cpu_ns;
    cycle.recent.timed = FADING * cycle.recent.timed + timed;
    cycle.recent.timing_cpu_ns = FADING * cycle.recent.timing_cpu_ns + cycle.timing_cpu_ns;
    cycle.recent.counted = FADING * cycle.recent.counted + cycle.counted;
    cycle.recent.counting_cpu_ns = FADING * cycle.recent.counting_cpu_ns + cycle.counting_cpu_ns;
    cycle.recent.work_ns =
        FADING * cycle.recent.work_ns + min_double(finding.work_ns, cycle.counting_cpu_ns);
    cycle.due_ns = cycle.is_hurried ? 0 : cycle.next_ns;
}

uint64_t duty_cycle_review(struct segment *segment, duty_cycle_switch *set_patched)
{
    if (duty_cycle_phase != CYCLE_TIMING)
        segment->cycle.cost_ns = 0;
    if (is_resting())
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
