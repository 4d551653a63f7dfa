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

static uint64_t calls_of(const struct demand *demand)
{
    return demand->timed + demand->untimed + demand->missed;
}

static double least(double a, double b)
{
    return a < b ? a : b;
}

static double most(double a, double b)
{
    return a > b ? a : b;
}

static bool is_longer(const void *a, const void *b, const void *context)
{
    const struct demand *demands = context;
    return demands[((const struct ration *)a)->name].usual_ns >
           demands[((const struct ration *)b)->name].usual_ns;
}

static double time_of(const struct demand *demand)
{
    return (double)calls_of(demand) * (double)(demand->usual_ns + 1);
}

/* A name's part of half of the calls: as much for its percentiles, which all names need alike, as
 * for its total, which matters by its size. */
static double sure_grant(const struct demand *demand, double timeable, uint32_t count,
                         double all_ns)
{
    return least(timeable / 4 * (1.0 / count + time_of(demand) / all_ns), (double)calls_of(demand));
}

/* Grants `timeable` calls. What is left after the sure grants goes to timing names in full, the
 * longest calls first, so that requests give way last; and the rest to the other names by their
 * time. */
static void share_out(double timeable, const struct demand *demands, struct ration *rations,
                      uint32_t count)
{
    double all_ns = 0, shed_ns = 0, left = timeable;
    for (uint32_t i = 0; i < count; i++)
        all_ns += time_of(&demands[rations[i].name]);
    for (uint32_t i = 0; i < count; i++)
        left -= sure_grant(&demands[rations[i].name], timeable, count, all_ns);
    sort_in_place(rations, count, sizeof *rations, is_longer, demands);
    for (uint32_t i = 0; i < count; i++) {
        const struct demand *demand = &demands[rations[i].name];
        double more = (double)calls_of(demand) - sure_grant(demand, timeable, count, all_ns);
        rations[i].period = more > left + 0.5;
        left -= rations[i].period ? 0 : more;
        shed_ns += rations[i].period ? time_of(demand) : 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct demand *demand = &demands[rations[i].name];
        if (!rations[i].period)
            continue;
        double granted =
            sure_grant(demand, timeable, count, all_ns) + most(left, 0) * time_of(demand) / shed_ns;
        rations[i].period = (uint32_t)least((double)calls_of(demand) / most(granted, 1e-9) + 1,
                                            RATION_LONGEST_PERIOD);
    }
}

struct verdict ration_decide(const struct load *load, struct demand *demands, uint32_t name_count,
                             struct ration *rations)
{
    struct verdict verdict = {0};
    double timed = 0, calls = 0, missed = 0;
    for (uint32_t name = 0; name < name_count; name++) {
        struct demand *demand = &demands[name];
        if (!calls_of(demand))
            continue;
        if (demand->timed)
            demand->usual_ns = demand->timed_ns / demand->timed;
        timed += (double)demand->timed;
        calls += (double)calls_of(demand);
        missed += (double)demand->missed;
        rations[verdict.count++] = (struct ration){name, 0};
    }
    double counted_ns = (calls - timed - missed) * load->counting_ns;
    double timing_ns = load->timing_ns * (load->was_shedding ? COST_AMONG_SHED : 1);
    double cost_ns = timed * timing_ns + counted_ns + (double)load->collector_ns;
    /* With few calls the collector's time is mostly its waking, which more calls do not add to. */
    double drain_ns = least((double)load->collector_ns / most(timed, 1), 3 * timing_ns);
    double call_ns = most(timing_ns + drain_ns, 1);
    /* What it takes when all calls are timed cannot be measured while names are shed. */
    verdict.drain_ns = load->was_shedding ? least(drain_ns, load->drain_ns) : drain_ns;
    double usual_call_ns = load->timing_ns + verdict.drain_ns;

    /* The budget is a share of the time that the host's threads ran, and of no more than lets the
     * busiest of them stay within its own share. A host that mostly sleeps has a quarter of one's.
     */
    double wall_ns = (double)max_u64(load->wall_ns, 1);
    double ran_ns = (double)load->process_ns - cost_ns;
    double fair_ns =
        wall_ns * most((calls - missed) / (double)max_u64(load->busiest_thread_calls, 1), 1);
    double base_ns = least(most(ran_ns, wall_ns / 4), fair_ns);
    verdict.cost_ppm = (uint64_t)(cost_ns / base_ns * BUDGET_ALL_PPM);
    verdict.counting_ppm = (uint64_t)(counted_ns / base_ns * BUDGET_ALL_PPM);

    double share = (double)load->budget_ppm / BUDGET_ALL_PPM, allowed_ns = share * base_ns;
    verdict.is_over = verdict.count && load->budget_ppm < BUDGET_ALL_PPM &&
                      (load->was_shedding ? calls * usual_call_ns > RELEASE * allowed_ns
                                          : calls * call_ns > allowed_ns);
    /* One burst that a whole thread's share would cover is let pass. */
    if (verdict.is_over && (load->was_over || calls * call_ns > share * wall_ns)) {
        double among_shed_ns = call_ns * (load->was_shedding ? 1 : COST_AMONG_SHED);
        share_out(most(FOR_TIMING * allowed_ns / among_shed_ns, LEAST_TIMED * wall_ns / NS_PER_S),
                  demands, rations, verdict.count);
    }
    for (uint32_t i = 0; i < verdict.count; i++) {
        struct demand *demand = &demands[rations[i].name];
        demand->calls_per_ns = (float)((double)calls_of(demand) / wall_ns);
        demand->timed_before += (uint32_t)demand->timed;
        demand->timed = demand->timed_ns = demand->untimed = demand->missed = 0;
    }
    return verdict;
}
