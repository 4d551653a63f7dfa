/* Weights and stalls under a fake clock, against sums worked out by hand. */
#include "core/shm/span_table.h"
#include "rig.h"
#include "unit.h"

static struct rig rig;
static struct rig_thread threads[2];
static struct profile profile;

static int set_up(__attribute__((unused)) void **state)
{
    rig_open(&rig, 4 * MIB, 4);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        rig_start_thread(&rig, &threads[i], "worker");
        rig_put(&threads[i], WORD_PAUSE);
    }
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    profile_free(&profile);
    rig_close(&rig);
    return 0;
}

static void count(struct rig_thread *thread, uint32_t name, uint64_t calls)
{
    slot_make_counter(&rig.segment, thread->slot, name)->untimed += calls;
}

/* That many timed calls of weight 10, and then the time of those that they stand for. */
static void shed_calls(struct rig_thread *thread, uint32_t name, int timed, uint64_t ns)
{
    for (int i = 0; i < timed; i++) {
        rig_weighted_call(thread, name, ns, 10);
        rig_pass(&rig, 9 * ns);
    }
}

TEST(a_stall_counts_once_whether_it_was_timed_or_not)
{
    shed_calls(threads, 3, 1000, 1000);
    rig_weighted_call(threads, 3, 30 * NS_PER_MS, 10);
    rig_ticked_call(threads, 3, 20 * NS_PER_MS);
    count(threads, 3, 9000);
    rig_profile(&rig, &profile);
    const struct stats *stats = rig_path(&profile, "n3");
    assert_int_equal(stats->calls, 10002);
    assert_in_range(stats->total_ns, 59900000, 60000000);
    assert_int_equal(stats->max_ns, 30 * NS_PER_MS);
    assert_in_range(stats_percentile_ns(stats, 9990), 970, 1030);
    assert_in_range(stats_percentile_ns(stats, 9999), 19 * NS_PER_MS, 21 * NS_PER_MS);
}

TEST(one_tick_makes_a_stall_only_among_frequent_readings_of_the_clock)
{
    shed_calls(threads, 3, 100, 1000);
    rig_ticked_call(threads, 4, RIG_TICK_NS + 1000);
    rig_ticked_call(threads, 5, RIG_TICK_NS + 1000);
    rig_profile(&rig, &profile);
    assert_int_equal(rig_path(&profile, "n4")->calls, 1);
    assert_int_equal(rig_path(&profile, "n5")->calls, 0);
    assert_int_equal(rig_path(&profile, "(untimed)/n5")->calls, 1);
}

TEST(the_paths_of_a_name_share_its_exact_count)
{
    for (uint32_t caller = 4; caller <= 5; caller++) {
        rig_enter(threads, caller);
        shed_calls(threads, 3, caller == 4 ? 100 : 300, 1000);
        rig_pass(&rig, NS_PER_MS);
        rig_exit(threads);
    }
    count(threads, 3, 4000);
    rig_profile(&rig, &profile);
    assert_int_equal(rig_path(&profile, "n4/n3")->calls, 1100);
    assert_int_equal(rig_path(&profile, "n5/n3")->calls, 3300);
    assert_int_equal(rig_path(&profile, "n5/n3")->total_ns, 3300000);
    assert_int_equal(rig_path(&profile, "(untimed)/n3")->calls, 0);
}

TEST(a_caller_that_was_timed_in_full_keeps_its_time)
{
    rig_enter(threads, 4);
    rig_weighted_call(threads, 3, 500000, 10);
    rig_call(threads, 5, 300000);
    rig_pass(&rig, 200000);
    rig_exit(threads);
    count(threads, 3, 9);
    rig_profile(&rig, &profile);
    assert_int_equal(rig_path(&profile, "n4")->total_ns, 1000000);
    assert_int_equal(rig_path(&profile, "n4/n5")->total_ns, 300000);
    assert_int_equal(rig_path(&profile, "n4/n3")->total_ns, 700000);
}

TEST(a_thread_that_timed_none_is_taken_to_be_like_the_others_also_after_its_end)
{
    shed_calls(threads, 3, 100, 1000);
    count(threads, 3, 900);
    count(&threads[1], 3, 500);
    for (int has_ended = 0; has_ended < 2; has_ended++) {
        for (size_t i = 0; has_ended && i < COUNT_OF(threads); i++)
            rig_end_thread(&threads[i]);
        if (has_ended)
            profile_free(&profile);
        rig_profile(&rig, &profile);
        assert_int_equal(rig_path(&profile, "n3")->calls, 1500);
        assert_int_equal(rig_path(&profile, "n3")->total_ns, 1500000);
    }
}

TEST(a_window_has_the_estimates_of_its_own_calls)
{
    shed_calls(threads, 3, 100, 50000);
    count(threads, 3, 1200);
    struct blob *earlier = rig_snapshot(&rig);
    shed_calls(threads, 3, 100, 1000);
    count(threads, 3, 700);
    struct blob *later = rig_snapshot(&rig);
    assert_int_equal(profile_start(&profile), 0);
    profile.folding = FOLD_THREADS;
    assert_int_equal(profile_add(&profile, later) | profile_subtract(&profile, earlier) |
                         profile_finish(&profile),
                     0);
    const struct stats *stats = rig_path(&profile, "n3");
    assert_int_equal(stats->calls, 800);
    assert_int_equal(stats->total_ns, 800000);
    assert_in_range(uncertainty_ns(stats->total_error), 1, 80000);
    blob_drop(earlier);
    blob_drop(later);
}

/* Untimed calls, each of which holds one tick and lasts `ns` from the reading before it. */
static void ticked_calls(struct rig_thread *thread, uint32_t name, int calls, uint64_t ns)
{
    for (int i = 0; i < calls; i++) {
        rig_ticked_call(thread, name, ns);
        rig_weighted_call(thread, name, 1000, 10);
    }
}

TEST(ticks_find_the_long_calls_that_the_timed_ones_missed)
{
    /* Of 100 untimed calls of 1 ms, a quarter hold a tick. */
    shed_calls(threads, 3, 975, 1000);
    ticked_calls(threads, 3, 25, NS_PER_MS);
    count(threads, 3, 8975);
    rig_profile(&rig, &profile);
    const struct stats *stats = rig_path(&profile, "n3");
    uint64_t true_ns = 100 * NS_PER_MS + 9900 * NS_PER_US,
             error_ns = uncertainty_ns(stats->total_error);
    assert_int_equal(stats->calls, 10000);
    assert_in_range(stats->total_ns, true_ns / 2, true_ns);
    assert_in_range(error_ns, true_ns / 10, true_ns / 2);
}

TEST(ticks_that_are_in_step_with_short_calls_change_nothing)
{
    shed_calls(threads, 3, 900, 1000);
    ticked_calls(threads, 3, 100, 1000);
    count(threads, 3, 8900);
    rig_profile(&rig, &profile);
    assert_int_equal(rig_path(&profile, "n3")->total_ns, 10 * NS_PER_MS);
}

/* A rival has the core for every other tick, so each tick of the thread's own begins a stall. */
static void run_beside_a_rival(uint64_t turns, uint32_t weight)
{
    uint64_t calls = RIG_TICK_NS / 1000;
    for (uint64_t turn = 0; turn < turns; turn++) {
        for (uint64_t i = 0; i < calls / weight; i++) {
            rig_pass(&rig, (weight - 1) * UINT64_C(1000));
            rig_weighted_call(threads, 3, 1000, weight);
        }
        count(threads, 3, calls - calls / weight);
        threads->tick_ns += RIG_TICK_NS;
        rig_ticked_call(threads, 3, RIG_TICK_NS + 1000);
    }
}

TEST(a_tick_that_begins_a_stall_counts_for_the_calls_before_it)
{
    run_beside_a_rival(250, 200);
    /* Preemptions of under a tick, of which chance has timed one. */
    rig_weighted_call(threads, 3, 3 * NS_PER_MS, 200);
    for (int i = 0; i < 3; i++)
        rig_ticked_call(threads, 3, 3 * NS_PER_MS);
    count(threads, 3, 199);
    rig_profile(&rig, &profile);
    assert_in_range(rig_path(&profile, "n3")->total_ns, 1950 * NS_PER_MS, 2100 * NS_PER_MS);
}

TEST(long_calls_that_were_missed_are_no_reason_to_believe_too_few_ticks)
{
    for (int i = 0; i < 5000; i++)
        rig_weighted_call(threads, 3, 1000, 200);
    for (int i = 0; i < 30; i++) {
        rig_pass(&rig, NS_PER_MS);
        rig_ticked_call(threads, 3, 3 * NS_PER_MS);
    }
    count(threads, 3, 5000 * UINT64_C(199));
    rig_profile(&rig, &profile);
    assert_in_range(rig_path(&profile, "n3")->total_ns, 990 * NS_PER_MS, 1100 * NS_PER_MS);
}

TEST(a_span_of_10_ms_counts_once_also_where_a_tick_is_as_long)
{
    rig.segment.header->info.tick_ns = 10 * NS_PER_MS;
    segment_name(&rig.segment, 3)->kind = NAME_SPAN;
    /* One is shed, and the other is timed with a chance of one in 30. */
    for (uint32_t weight = 0; weight <= 30; weight += 30) {
        uint64_t span =
            span_begin(&rig.segment, (struct span_start){3, 7, rig.ns, weight}, &(bool){false});
        rig_pass(&rig, 10 * NS_PER_MS);
        assert_int_equal(span_end(&rig.segment, span, rig.ns), NAME_NONE);
    }
    rig_profile(&rig, &profile);
    assert_int_equal(rig_path(&profile, "n3")->total_ns, 20 * NS_PER_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_stall_counts_once_whether_it_was_timed_or_not, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            one_tick_makes_a_stall_only_among_frequent_readings_of_the_clock, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_paths_of_a_name_share_its_exact_count, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_caller_that_was_timed_in_full_keeps_its_time, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_thread_that_timed_none_is_taken_to_be_like_the_others_also_after_its_end, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(a_window_has_the_estimates_of_its_own_calls, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(ticks_find_the_long_calls_that_the_timed_ones_missed,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(ticks_that_are_in_step_with_short_calls_change_nothing,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_tick_that_begins_a_stall_counts_for_the_calls_before_it,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            long_calls_that_were_missed_are_no_reason_to_believe_too_few_ticks, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_span_of_10_ms_counts_once_also_where_a_tick_is_as_long,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
