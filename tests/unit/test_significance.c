/* The gate of `diff`, on simulated runs of a machine that now and then takes the processor away. */
#include "analysis/significance.h"
#include "rig.h"
#include "unit.h"

#define TRIALS 200

struct run {
    uint64_t calls, usual_ns;
    uint64_t tail_per_1000; /* calls that take a hundred times as long */
};

static struct stats simulate(struct run run)
{
    struct stats stats = {0};
    uint64_t interruptions = rig_random(4) ? 0 : rig_random(6);
    for (uint64_t i = 0; i < run.calls; i++) {
        uint64_t ns = run.usual_ns * (70 + rig_random(30) + rig_random(30)) / 100;
        ns *= rig_random(1000) < run.tail_per_1000 ? 100 : 1;
        ns += i < interruptions ? rig_random(8 * NS_PER_MS) : 0;
        struct bucket bucket = {histogram_index(ns), 1};
        assert_true(stats_add(&stats, &(struct stats){1, .timed_ns = ns, .min_ns = ns, .max_ns = ns,
                                                      .buckets = &bucket, .bucket_count = 1}));
    }
    return stats;
}

static int count_alarms(struct run before, struct run after, uint32_t rank)
{
    int alarms = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct stats lower = simulate(before), higher = simulate(after);
        alarms += significance_is_exceeded(&lower, &higher, rank, 1.1);
        stats_free(&lower);
        stats_free(&higher);
    }
    return alarms;
}

TEST(like_runs_pass)
{
    static const struct run runs[] = {
        {10, 20000}, {100, 20000}, {1000, 20000}, {1000, 2000, 10}, {1000, 9}};
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        assert_in_range(count_alarms(runs[i], runs[i], 0), 0, TRIALS / 50);
        assert_in_range(count_alarms(runs[i], runs[i], 9900), 0, TRIALS / 50);
    }
}

TEST(a_slowdown_of_30_percent_fails)
{
    assert_in_range(count_alarms((struct run){1000, 20000}, (struct run){1000, 26000}, 0), TRIALS,
                    TRIALS);
    assert_in_range(count_alarms((struct run){1000, 20000}, (struct run){1000, 26000}, 5000),
                    TRIALS, TRIALS);
}

TEST(a_new_tail_fails_and_a_lost_one_outweighs_a_slower_body)
{
    assert_int_equal(count_alarms((struct run){2000, 200000}, (struct run){2000, 200000, 50}, 0),
                     TRIALS);
    assert_int_equal(count_alarms((struct run){2000, 200000, 50}, (struct run){2000, 260000}, 0),
                     0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(like_runs_pass),
        cmocka_unit_test(a_slowdown_of_30_percent_fails),
        cmocka_unit_test(a_new_tail_fails_and_a_lost_one_outweighs_a_slower_body),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
