#include "runtime/instrument/duty_cycle.h"

#include "core/aggregate/call_tree.h"
#include "runtime/budget/policy.h"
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
#define TURNS_SHARE 0.5
/* The rate from before weighs as much as this much CPU time in a turn, which may find the host
 * idle. */
#define EARLIER_RATE_NS 200e3
/* How much of the earlier turns' sums each new one leaves. */
#define FADING 0.8

uint32_t turns_phase;

static struct {
    uint64_t due_ns, phase_began_ns, rest_began_ns;
    uint64_t phase_cpu_ns, caught_up_cpu_ns; /* the host's CPU time at those two moments */
    uint64_t turn_cpu_ns;                    /* and at the end of the last turn */
    uint64_t own_cpu_ns;
    double timing_cpu_ns, counting_cpu_ns;
    double counted, paced; /* in the second part: all calls, and those of the pacers */
    /* Sums over the recent turns. */
    struct {
        double timed, timing_cpu_ns, timing_ns;
        double counted, work_ns;
        double paced, paced_if_slowed;
        double cost_ns, turns;
    } recent;
} turn;

static uint64_t host_cpu_ns(void)
{
    uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return excess_u64(clock_ns(CLOCK_PROCESS_CPUTIME_ID), own_ns);
}

/* A running thread's time reaches the process's clock at the next tick, or when its own is read. */
static uint64_t exact_host_cpu_ns(const struct segment *segment)
{
    for (struct slot *slot = ring_first_slot(segment); slot;
         slot = ring_slot(segment, slot->next)) {
        if (ring_is_live(slot))
            clock_ns(os_thread_clock(ring_tid(slot)));
    }
    return host_cpu_ns();
}

/* Of all live threads together. */
static uint64_t tallied(const struct segment *segment, uint32_t name)
{
    uint64_t calls = 0;
    for (struct slot *slot = ring_first_slot(segment); slot;
         slot = ring_slot(segment, slot->next)) {
        const struct tally *tally = ring_is_live(slot) ? ring_tally(segment, slot, name) : NULL;
        calls += tally ? load_relaxed(&tally->untimed) : 0;
    }
    return calls;
}

static uint32_t timed_so_far(const struct demand *demand)
{
    return demand->timed_before + (uint32_t)demand->timed;
}

static void add_missed(struct segment *segment, uint32_t name, uint64_t calls, double variance)
{
    struct node *node = tree_untimed_node(segment, &segment->header->spans, name);
    uint64_t *count = tree_untimed(segment, &segment->header->spans, name);
    if (node && variance > 0)
        tree_add_weights(segment, node, &(struct weights){.calls_variance = variance});
    journal_note(segment, count, *count + calls);
    journal_commit(segment);
    segment->demands[name].missed += calls;
}

static void catch_up_to(struct segment *segment, uint64_t cpu_ns)
{
    double passed_ns = (double)excess_u64(cpu_ns, turn.caught_up_cpu_ns);
    turn.caught_up_cpu_ns = max_u64(cpu_ns, turn.caught_up_cpu_ns);
    for (uint32_t name = NAME_FIRST_FREE, count = names_count(); name < count; name++) {
        struct demand *demand = &segment->demands[name];
        if (!demand->is_resting || demand->turn.rate <= 0)
            continue;
        double owed = demand->turn.rate * passed_ns + demand->turn.owed;
        uint64_t calls = round_u64(owed);
        demand->turn.owed = (float)(owed - (double)calls);
        add_missed(segment, name, calls, 0);
    }
}

void turns_catch_up(struct segment *segment)
{
    if (segment->header->facts.functions_resting && turns_phase == TURN_NONE)
        catch_up_to(segment, host_cpu_ns());
}

void turns_hurry(void)
{
    if (turns_phase == TURN_NONE)
        turn.due_ns = 0;
}

static uint64_t enter_phase(const struct segment *segment, enum turn_phase phase)
{
    uint64_t before_ns = turn.phase_cpu_ns;
    store_relaxed(&turns_phase, phase);
    turn.phase_cpu_ns = exact_host_cpu_ns(segment);
    turn.phase_began_ns = clock_ns(CLOCK_MONOTONIC);
    return excess_u64(turn.phase_cpu_ns, before_ns);
}

static double ratio(double part, double whole, double otherwise)
{
    return part > 0 && whole > 0 ? part / whole : otherwise;
}

/* What a timed call costs is seen from how much it slows the host down. */
static void begin_timing(struct segment *segment, turns_switch *set_patched)
{
    double scope_ns = (double)segment->header->facts.scope_cost_ns;
    double work_ns = ratio(turn.recent.work_ns, turn.recent.counted, scope_ns);
    double slowed_ns = ratio(turn.recent.timing_cpu_ns, turn.recent.timed, work_ns + 2 * scope_ns);
    double timing_ns = ratio(turn.recent.timing_ns, turn.recent.turns, TIMING_NS);
    uint64_t rest_ns = clock_ns(CLOCK_MONOTONIC) - turn.rest_began_ns;
    turn.own_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    rest_ns = min_u64(max_u64(rest_ns, SHORTEST_REST_NS),
                      turn.rest_began_ns ? LONGEST_REST_NS : SHORTEST_REST_NS);
    segment->turn.weight =
        (uint32_t)min_u64(max_u64(round_u64((double)rest_ns / timing_ns * slowed_ns / work_ns), 2),
                          RATION_LONGEST_PERIOD);
    segment->turn.cost_ns =
        (uint32_t)min_u64(round_u64((slowed_ns - work_ns - scope_ns) / 2), round_u64(8 * scope_ns));
    for (uint32_t name = NAME_FIRST_FREE, count = names_count(); name < count; name++) {
        struct demand *demand = &segment->demands[name];
        demand->turn.takes_part = demand->turn.is_patched = demand->is_resting;
        demand->turn.timed_before = timed_so_far(demand);
        demand->turn.tallied_before = demand->is_resting ? (uint32_t)tallied(segment, name) : 0;
    }
    set_patched(segment);
    enter_phase(segment, TURN_TIMING);
    catch_up_to(segment, turn.phase_cpu_ns);
    turn.due_ns = turn.phase_began_ns + TIMING_NS;
}

uint64_t turns_end_timing(const struct segment *segment)
{
    if (turns_phase != TURN_TIMING || clock_ns(CLOCK_MONOTONIC) < turn.due_ns)
        return 0;
    uint64_t began_ns = turn.phase_began_ns;
    turn.timing_cpu_ns = (double)enter_phase(segment, TURN_COUNTING);
    turn.recent.timing_ns =
        FADING * turn.recent.timing_ns + (double)(turn.phase_began_ns - began_ns);
    return turn.due_ns = turn.phase_began_ns + COUNTING_NS;
}

/* Since this was last asked. A thread that has been retired meanwhile has taken its tally along. */
static uint32_t take_count(const struct segment *segment, uint32_t name)
{
    struct demand *demand = &segment->demands[name];
    uint32_t before = demand->turn.tallied_before;
    demand->turn.tallied_before = (uint32_t)tallied(segment, name);
    return (int32_t)(demand->turn.tallied_before - before) > 0
               ? demand->turn.tallied_before - before
               : 0;
}

/* The pacers differ from turn to turn. */
static void begin_pacing(struct segment *segment, turns_switch *set_patched)
{
    uint32_t count = names_count(), first = (uint32_t)(turn.phase_began_ns % count);
    turn.counting_cpu_ns = (double)enter_phase(segment, TURN_NONE);
    turn.counted = turn.paced = 0;
    for (uint32_t name = NAME_FIRST_FREE; name < count; name++) {
        struct demand *demand = &segment->demands[name];
        demand->turn.counted = demand->turn.takes_part ? take_count(segment, name) : 0;
        turn.counted += demand->turn.counted;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct demand *demand = &segment->demands[(first + i) % count];
        demand->turn.is_patched = demand->turn.takes_part && demand->turn.counted &&
                                  turn.paced + demand->turn.counted <= turn.counted / PACERS_PART;
        turn.paced += demand->turn.is_patched ? demand->turn.counted : 0;
    }
    set_patched(segment);
    enter_phase(segment, TURN_PACING);
    turn.due_ns = turn.phase_began_ns + (turn.paced < LEAST_PACED ? 0 : PACING_NS);
}

/* The host's CPU time less what counting that many calls takes, if each costs as much as a timed
 * scope. Of calls that do next to nothing, what is left is mostly the error of that. */
static double less_counting_ns(const struct segment *segment, double cpu_ns, double calls)
{
    double left_ns = cpu_ns - calls * (double)segment->header->facts.scope_cost_ns;
    return left_ns > cpu_ns / 8 ? left_ns : cpu_ns / 8;
}

/* The change of a rate from turn to turn shows how far off it may have been in between. */
static void set_rate(struct segment *segment, uint32_t name, double work_ns, double doubt,
                     double since_ns)
{
    struct demand *demand = &segment->demands[name];
    double earlier = demand->turn.rate, earlier_ns = earlier > 0 ? EARLIER_RATE_NS : 1;
    double rate = (demand->turn.counted + earlier * earlier_ns) / (work_ns + earlier_ns);
    double change = earlier > 0 ? (rate - earlier) * since_ns : 0, off = doubt * earlier * since_ns;
    demand->turn.rate = (float)rate;
    add_missed(segment, name, 0, change * change / 2 + off * off + 1);
}

static void end_turn(struct segment *segment, turns_switch *set_patched)
{
    double pacing_cpu_ns = (double)enter_phase(segment, TURN_NONE), timed = 0, paced = 0;
    uint32_t count = names_count();
    for (uint32_t name = NAME_FIRST_FREE; name < count; name++) {
        struct demand *demand = &segment->demands[name];
        uint32_t calls = demand->turn.is_patched ? take_count(segment, name) : 0;
        paced += calls;
        demand->turn.owed -= (float)calls;
        timed += demand->turn.takes_part ? timed_so_far(demand) - demand->turn.timed_before : 0;
        demand->turn.is_patched = false;
    }
    set_patched(segment);

    bool has_pace = turn.paced >= LEAST_PACED;
    double pacing_ns = less_counting_ns(segment, pacing_cpu_ns, paced);
    turn.recent.paced = FADING * turn.recent.paced + (has_pace ? paced : 0);
    turn.recent.paced_if_slowed =
        FADING * turn.recent.paced_if_slowed +
        (has_pace ? ratio(turn.paced, turn.counting_cpu_ns, 0) * pacing_ns : 0);
    double work_ns = less_counting_ns(segment, turn.counting_cpu_ns, turn.counted);
    double doubt = ratio(turn.counting_cpu_ns - work_ns, work_ns, 0), counted = turn.counted;
    if (turn.recent.paced >= LEAST_PACED && turn.recent.paced_if_slowed >= turn.recent.paced / 8) {
        work_ns = turn.counting_cpu_ns * turn.recent.paced_if_slowed / turn.recent.paced;
        doubt = 0;
    }
    double since_ns = (double)excess_u64(turn.phase_cpu_ns, turn.turn_cpu_ns);
    for (uint32_t name = NAME_FIRST_FREE; name < count; name++) {
        if (segment->demands[name].turn.takes_part)
            set_rate(segment, name, work_ns, doubt, since_ns);
    }
    /* The calls of the first two parts have been seen. */
    turn.caught_up_cpu_ns += round_u64(turn.timing_cpu_ns + turn.counting_cpu_ns);
    turn.turn_cpu_ns = turn.phase_cpu_ns;

    double cost_ns = turn.timing_cpu_ns +
                     (turn.counted + paced) * (double)segment->header->facts.scope_cost_ns +
                     (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - turn.own_cpu_ns);
    turn.recent.timed = FADING * turn.recent.timed + timed;
    turn.recent.timing_cpu_ns = FADING * turn.recent.timing_cpu_ns + turn.timing_cpu_ns;
    turn.recent.counted = FADING * turn.recent.counted + counted;
    turn.recent.work_ns = FADING * turn.recent.work_ns + work_ns;
    turn.recent.cost_ns = FADING * turn.recent.cost_ns + cost_ns;
    turn.recent.turns = FADING * turn.recent.turns + 1;

    /* The rest is as long as it takes to earn what a turn costs, and varies so that work that comes
     * periodically cannot hide. */
    turn.rest_began_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t rest_ns = round_u64(turn.recent.cost_ns / turn.recent.turns * BUDGET_ALL_PPM /
                                 TURNS_SHARE / (double)max_u64(settings.budget_ppm, 1));
    rest_ns = max_u64(min_u64(rest_ns, LONGEST_REST_NS), SHORTEST_REST_NS);
    turn.due_ns = turn.rest_began_ns + rest_ns / 2 + rest_ns / 1021 * (turn.rest_began_ns % 1021);
}

uint64_t turns_review(struct segment *segment, turns_switch *set_patched)
{
    if (turns_phase != TURN_TIMING)
        segment->turn.cost_ns = 0;
    if (turns_phase == TURN_NONE)
        segment->turn.weight = 0;
    if (turns_phase == TURN_NONE && !segment->header->facts.functions_resting) {
        turn.rest_began_ns = 0;
        return UINT64_MAX;
    }
    if (clock_ns(CLOCK_MONOTONIC) < turn.due_ns)
        return turn.due_ns;
    if (turns_phase == TURN_COUNTING)
        begin_pacing(segment, set_patched);
    else if (turns_phase == TURN_PACING)
        end_turn(segment, set_patched);
    else if (turns_phase == TURN_NONE)
        begin_timing(segment, set_patched);
    return turn.due_ns;
}

void turns_break_off(struct segment *segment, turns_switch *set_patched)
{
    if (turns_phase == TURN_NONE)
        return;
    store_relaxed(&turns_phase, TURN_NONE);
    for (uint32_t name = NAME_FIRST_FREE, count = names_count(); name < count; name++)
        segment->demands[name].turn.is_patched = false;
    set_patched(segment);
}

void turns_reset(void)
{
    store_relaxed(&turns_phase, TURN_NONE);
    turn = (__typeof__(turn)){0};
}
