#include "runtime/budget/policy.h"

#include "core/format/process_info.h"
#include "core/util/sort.h"

/* While names are shed, timing gets this share of the budget, whatever counting takes. */
#define FOR_TIMING 0.25
/* Shedding ends a little below the budget, so as not to flap. */
#define RELEASE 0.9
/* Among shed calls, a timed one takes the slow path with its branches mispredicted, and has the
 * calls around it recorded. That comes to about this many ordinary ones. */
#define COST_AMONG_SHED 4
/* So many calls a second are timed at any budget, since there is no estimate without them. */
#define LEAST_TIMED 1000

static uint64_t calls_of(const struct call_rate *call_rate)
{
    return call_rate->timed + call_rate->untimed;
}

static double least(double a, double b)
{
    return a < b ? a : b;
}

static bool is_longer(const void *a, const void *b, const void *context)
{
    const struct call_rate *call_rates = context;
    return call_rates[((const struct name_period *)a)->name].usual_ns >
           call_rates[((const struct name_period *)b)->name].usual_ns;
}

static double time_of(const struct call_rate *call_rate)
{
    return (double)calls_of(call_rate) * (double)(call_rate->usual_ns + 1);
}

/* A name's part of half of the calls: as much for its percentiles, which all names need alike, as
 * for its total, which matters by its size. */
static double sure_grant(const struct call_rate *call_rate, double timeable, uint32_t count,
                         double all_ns)
{
    return least(timeable / 4 * (1.0 / count + time_of(call_rate) / all_ns),
                 (double)calls_of(call_rate));
}

/* Grants `timeable` calls. What is left after the sure grants goes to timing names in full, the
 * longest calls first, so that requests give way last; and the rest to the other names by their
 * time. */
static void share_out(double timeable, const struct call_rate *call_rates,
                      struct name_period *periods, uint32_t count)
{
    double all_ns = 0, shed_ns = 0, left = timeable;
    for (uint32_t i = 0; i < count; i++)
        all_ns += time_of(&call_rates[periods[i].name]);
    for (uint32_t i = 0; i < count; i++)
        left -= sure_grant(&call_rates[periods[i].name], timeable, count, all_ns);
    sort_in_place(periods, count, sizeof *periods, is_longer, call_rates);
    for (uint32_t i = 0; i < count; i++) {
        const struct call_rate *call_rate = &call_rates[periods[i].name];
        double more = (double)calls_of(call_rate) - sure_grant(call_rate, timeable, count, all_ns);
        periods[i].period = more > left + 0.5;
        left -= periods[i].period ? 0 : more;
        shed_ns += periods[i].period ? time_of(call_rate) : 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct call_rate *call_rate = &call_rates[periods[i].name];
        if (!periods[i].period)
            continue;
        double granted = sure_grant(call_rate, timeable, count, all_ns) +
                         max_double(left, 0) * time_of(call_rate) / shed_ns;
        periods[i].period = (uint32_t)least(
            (double)calls_of(call_rate) / max_double(granted, 1e-9) + 1, LONGEST_PERIOD);
    }
}

struct decision policy_decide(const struct load *load, struct call_rate *call_rates,
                              uint32_t name_count, struct name_period *periods)
{
    struct decision decision = {0};
    double timed = 0, calls = 0;
    for (uint32_t name = 0; name < name_count; name++) {
        struct call_rate *call_rate = &call_rates[name];
        if (!calls_of(call_rate))
            continue;
        if (call_rate->timed)
            call_rate->usual_ns = call_rate->timed_ns / call_rate->timed;
        timed += (double)call_rate->timed;
        calls += (double)calls_of(call_rate);
        periods[decision.count++] = (struct name_period){name, 0};
    }
    double counted_ns = (calls - timed) * load->counting_ns;
    double timing_ns = load->timing_ns * (load->was_shedding ? COST_AMONG_SHED : 1);
    double cost_ns = timed * timing_ns + counted_ns + (double)load->collector_ns;
    /* With few calls the collector's time is mostly its waking, which more calls do not add to. */
    double drain_ns = least((double)load->collector_ns / max_double(timed, 1), 3 * timing_ns);
    double call_ns = max_double(timing_ns + drain_ns, 1);
    /* What it takes when all calls are timed cannot be measured while names are shed. */
    decision.drain_ns = load->was_shedding ? least(drain_ns, load->drain_ns) : drain_ns;
    double usual_call_ns = load->timing_ns + decision.drain_ns;

    /* The budget is a share of the time that the host's threads ran, and of no more than lets the
     * busiest of them stay within its own share. A host that mostly sleeps has a quarter of one's.
     */
    double wall_ns = (double)max_u64(load->wall_ns, 1);
    double ran_ns = (double)load->process_ns - cost_ns;
    double fair_ns =
        wall_ns * max_double(calls / (double)max_u64(load->busiest_thread_calls, 1), 1);
    double base_ns = least(max_double(ran_ns, wall_ns / 4), fair_ns);
    decision.cost_ppm = (uint64_t)(cost_ns / base_ns * BUDGET_ALL_PPM);
    decision.counting_ppm = (uint64_t)(counted_ns / base_ns * BUDGET_ALL_PPM);

    double share = (double)load->budget_ppm / BUDGET_ALL_PPM, allowed_ns = share * base_ns;
    decision.is_over = decision.count && load->budget_ppm < BUDGET_ALL_PPM &&
                       (load->was_shedding ? calls * usual_call_ns > RELEASE * allowed_ns
                                           : calls * call_ns > allowed_ns);
    /* One burst that a whole thread's share would cover is let pass. */
    if (decision.is_over && (load->was_over || calls * call_ns > share * wall_ns)) {
        double among_shed_ns = call_ns * (load->was_shedding ? 1 : COST_AMONG_SHED);
        share_out(
            max_double(FOR_TIMING * allowed_ns / among_shed_ns, LEAST_TIMED * wall_ns / NS_PER_S),
            call_rates, periods, decision.count);
    }
    for (uint32_t i = 0; i < decision.count; i++) {
        struct call_rate *call_rate = &call_rates[periods[i].name];
        call_rate->calls_per_ns = (float)((double)calls_of(call_rate) / wall_ns);
        call_rate->timed = call_rate->timed_ns = call_rate->untimed = 0;
    }
    return decision;
}
