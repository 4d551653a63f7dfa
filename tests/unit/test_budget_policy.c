/* The budget's decisions, on made-up loads. */
#include "core/format/process_info.h"
#include "runtime/budget/policy.h"
#include "unit.h"

#define TIMING_NS 25
#define DRAIN_NS 15
#define COUNTING_NS 0.5

enum { REQUEST, STEP, TINY, RARE, NAMES };
static const uint64_t duration_ns[NAMES] = {100000, 5000, 50, 10};

static uint32_t periods[NAMES];
static struct call_rate call_rates[NAMES];

/* A second in which `threads` threads run all the time and make these calls between them. */
static struct decision run(const uint64_t calls[NAMES], uint32_t budget_ppm, uint64_t threads,
                           uint64_t calling_threads)
{
    struct name_period decided[NAMES];
    struct load load = {NS_PER_S, threads * NS_PER_S, .timing_ns = TIMING_NS,
                        .counting_ns = COUNTING_NS, .budget_ppm = budget_ppm};
    for (int name = 0; name < NAMES; name++) {
        call_rates[name].timed = calls[name] / max_u64(periods[name], 1);
        call_rates[name].timed_ns = call_rates[name].timed * duration_ns[name];
        call_rates[name].untimed = calls[name] - call_rates[name].timed;
        load.collector_ns += call_rates[name].timed * DRAIN_NS;
        load.busiest_thread_calls += calls[name] / calling_threads;
        load.was_shedding |= periods[name] != 0;
    }
    struct decision decision = policy_decide(&load, call_rates, NAMES, decided);
    for (uint32_t i = 0; i < decision.count; i++)
        periods[decided[i].name] = decided[i].period;
    return decision;
}

static int forget(__attribute__((unused)) void **state)
{
    memset(periods, 0, sizeof periods);
    return 0;
}

static const uint64_t light[NAMES] = {1000, 20000, 400000, 5};
static const uint64_t heavy[NAMES] = {2000, 20000, 2000000, 5};
static const uint32_t all_timed[NAMES];

TEST(under_budget_every_call_is_timed)
{
    assert_in_range(run(light, 20000, 1, 1).cost_ppm, 17100, 17200);
    assert_memory_equal(periods, all_timed, sizeof periods);
}

TEST(the_shortest_give_way_first_and_one_window_settles_it)
{
    assert_true(run(heavy, 20000, 1, 1).cost_ppm > 80000);
    assert_true(!periods[REQUEST] && !periods[STEP] && !periods[RARE]);
    assert_in_range(periods[TINY], 100, 400);
    for (int window = 0; window < 5; window++)
        assert_in_range(run(heavy, 20000, 1, 1).cost_ppm, 4000, 6500);
    run(light, 20000, 1, 1);
    assert_memory_equal(periods, all_timed, sizeof periods);
}

TEST(request_level_scopes_give_way_last)
{
    run(heavy, 10000, 1, 1);
    assert_true(!periods[REQUEST] && periods[STEP] && periods[TINY] > periods[STEP]);
}

TEST(timing_keeps_its_share_when_counting_takes_it_all)
{
    run(heavy, 1000, 1, 1);
    struct decision decision = run(heavy, 1000, 1, 1);
    assert_true(decision.counting_ppm > 1000);
    assert_in_range(decision.cost_ppm - decision.counting_ppm, 150, 250);
    assert_in_range(periods[TINY], 2, 100000);
}

TEST(with_no_budget_each_name_is_still_timed_now_and_then)
{
    run(heavy, 0, 1, 1);
    for (int name = 0; name < NAMES; name++)
        assert_true(heavy[name] / max_u64(periods[name], 1) >= min_u64(heavy[name], 50));
}

TEST(other_threads_time_does_not_pay_for_one_threads_probes)
{
    run(heavy, 20000, 16, 16);
    assert_memory_equal(periods, all_timed, sizeof periods);
    run(heavy, 20000, 16, 1);
    assert_true(periods[TINY]);
}

TEST(a_half_busy_host_is_held_to_its_share_of_what_it_runs)
{
    struct name_period decided[NAMES];
    struct load load = {NS_PER_S, NS_PER_S / 2, .timing_ns = 40, .budget_ppm = 20000};
    for (int window = 0; window < 2; window++) {
        call_rates[TINY] = (struct call_rate){.timed = load.busiest_thread_calls = 400000};
        struct decision decision = policy_decide(&load, call_rates, NAMES, decided);
        load.was_over = decision.is_over;
        assert_int_equal(decided[0].period != 0, window);
    }
}

TEST(a_whole_budget_sheds_nothing)
{
    static const uint64_t flood[NAMES] = {0, 0, 40000000, 0};
    run(flood, BUDGET_ALL_PPM, 1, 1);
    run(flood, BUDGET_EXACT, 1, 1);
    assert_memory_equal(periods, all_timed, sizeof periods);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(under_budget_every_call_is_timed, forget),
        cmocka_unit_test_setup(the_shortest_give_way_first_and_one_window_settles_it, forget),
        cmocka_unit_test_setup(request_level_scopes_give_way_last, forget),
        cmocka_unit_test_setup(timing_keeps_its_share_when_counting_takes_it_all, forget),
        cmocka_unit_test_setup(with_no_budget_each_name_is_still_timed_now_and_then, forget),
        cmocka_unit_test_setup(other_threads_time_does_not_pay_for_one_threads_probes, forget),
        cmocka_unit_test_setup(a_half_busy_host_is_held_to_its_share_of_what_it_runs, forget),
        cmocka_unit_test_setup(a_whole_budget_sheds_nothing, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
