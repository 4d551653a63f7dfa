/* Clocks that misbehave, long runs, and the probes' own cost. */
#include "core/aggregate/call_tree.h"
#include "query/table.h"
#include "rig.h"
#include "unit.h"

#define YEAR_NS (NS_PER_S * 86400 * 365)

static struct rig rig;
static struct rig_thread thread;
static struct profile profile;

static int set_up(__attribute__((unused)) void **state)
{
    rig_open(&rig, 4 * MIB, 3);
    rig_start_thread(&rig, &thread, "main");
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    profile_free(&profile);
    rig_close(&rig);
    return 0;
}

/* Ten seconds of 1 ms calls inside one scope, with the counter bent once on the way. */
static void run_with_step(uint64_t step_ticks, bool resets)
{
    rig_enter(&thread, 3);
    for (int i = 0; i < 10000; i++) {
        rig_enter(&thread, 4);
        rig_pass(&rig, NS_PER_MS);
        if (i == 4567)
            rig.ticks = resets ? 0 : rig.ticks + step_ticks;
        rig_exit(&thread);
        if (i % 1000 == 999)
            rig_drain(&rig);
    }
    rig_exit(&thread);
    rig_profile(&rig, &profile);
    const struct stats *inner = rig_path(&profile, "n3/n4");
    assert_int_equal(inner->calls, 10000);
    assert_in_range(rig_path(&profile, "n3")->total_ns, 9990 * NS_PER_MS, 10010 * NS_PER_MS);
    assert_in_range(inner->total_ns, 9990 * NS_PER_MS, 10010 * NS_PER_MS);
    assert_in_range(inner->max_ns, 0, 12 * NS_PER_MS);
}

TEST(a_small_step_back_makes_no_giant_duration)
{
    run_with_step((uint64_t)-5000000, false);
}

TEST(a_large_step_back_makes_no_giant_duration)
{
    run_with_step(0 - 10 * NS_PER_S, false);
}

TEST(a_step_forward_makes_no_giant_duration)
{
    run_with_step(YEAR_NS, false);
}

TEST(a_reset_on_suspend_makes_no_giant_duration)
{
    run_with_step(0, true);
}

TEST(a_counter_that_runs_off_follows_the_system_clock)
{
    rig.ticks_per_ns = 2.0002;
    run_with_step(0, false);
    assert_in_range(rig_path(&profile, "n3/n4")->max_ns, NS_PER_MS - 20, NS_PER_MS + 20);
}

static int put_report(struct sink *sink, void *query)
{
    struct request request;
    struct failure failure;
    assert_true(query_start(&request, query, TRANSPORT_SOCKET, &failure));
    request.query->put_text(&profile, &request, &(struct screen){sink});
    return query_put_json(&profile, &request, sink);
}

static void assert_shows(const char *query, const char *text, const char *json)
{
    struct blob *output;
    assert_int_equal(blob_fill(&output, SIZE_MAX, put_report, (void *)query), 0);
    assert_non_null(strstr((char *)output->bytes, text));
    assert_non_null(strstr((char *)output->bytes, json));
    blob_drop(output);
}

TEST(a_year_and_counts_past_32_bits_are_right_in_every_view)
{
    rig_enter(&thread, 3);
    rig_call(&thread, 4, 1000);
    rig_drain(&rig);
    /* As if that call had been made 2^32 - 1 times. */
    const struct node *outer =
        segment_node(&rig.segment, slot_frames(&rig.segment, thread.slot)[1].node);
    struct node *node = segment_node(&rig.segment, tree_find(&rig.segment, outer, 4));
    uint32_t bucket = histogram_index(1000);
    node->calls = UINT32_MAX;
    node->timed_ns *= UINT32_MAX;
    tree_octave(&rig.segment, node, bucket / OCTAVE_BUCKETS)->counts[bucket % OCTAVE_BUCKETS] =
        UINT32_MAX;
    rig_pass(&rig, YEAR_NS - 2999);
    rig_call(&thread, 4, 1000);
    rig_call(&thread, 4, 1000);
    rig_profile(&rig, &profile);

    assert_int_equal(stats_percentile_ns(rig_path(&profile, "n3/n4"), 9999), 1000);
    assert_shows("report", "4,294,967,297", "\"calls\":4294967297,");
    assert_shows("tree", "365d 00h", "\"total_ns\":31536000000000001,");
    assert_shows("now", "365d 00h", "\"age_ns\":31536000000000001,");
    assert_shows("recent", "365d 00h", "\"duration_ns\":31536000000000001,");
}

TEST(the_probes_cost_is_taken_out_of_every_enclosing_scope)
{
    /* In ticks: 12 ns before an enter's clock is read, and 8 ns before an exit's. */
    rig_put(&thread, word_of_resume((struct probe_cost){24, 16}));
    rig_pass(&rig, 100);
    rig_enter(&thread, 3);
    rig_pass(&rig, 12);
    rig_enter(&thread, 4);
    for (int i = 0; i < 1000; i++) {
        rig_pass(&rig, 100 + 12);
        rig_call(&thread, 5, 8);
    }
    rig_pass(&rig, 12);
    rig_put(&thread, WORD_PAUSE);
    rig_pass(&rig, 5000);
    rig_put(&thread, WORD_RESUME);
    for (int i = 0; i < 2; i++) {
        rig_pass(&rig, 8);
        rig_exit(&thread);
    }
    rig_profile(&rig, &profile);
    assert_int_equal(rig_path(&profile, "n3")->total_ns, 100000);
    assert_int_equal(rig_path(&profile, "n3/n4")->self_ns, 100000);
    assert_int_equal(rig_path(&profile, "n3/n4/n5")->max_ns, 0);
    assert_int_equal(profile_overhead_ns(&profile), 1001 * 20 + 12 + 5000 + 8);
}

TEST(too_high_a_cost_makes_no_time_negative)
{
    rig_put(&thread, word_of_resume((struct probe_cost){200, 200}));
    rig_enter(&thread, 3);
    for (int i = 0; i < 1000; i++)
        rig_call(&thread, 4, 8);
    rig_exit(&thread);
    rig_profile(&rig, &profile);
    assert_int_equal(rig_path(&profile, "n3")->total_ns, 0);
    assert_int_equal(profile_overhead_ns(&profile), 8000);
}

TEST(the_extremes_of_a_difference_are_none_of_an_earlier_thread)
{
    /* Two earlier threads with a call each, of which the second ends below its bucket's middle. */
    static const uint64_t durations_ns[] = {50000, 40960, 1000, 1100};
    struct bucket buckets[COUNT_OF(durations_ns)];
    struct stats calls[COUNT_OF(durations_ns)], sum = {0};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        uint64_t ns = durations_ns[i];
        buckets[i] = (struct bucket){histogram_index(ns), 1};
        calls[i] = (struct stats){.calls = 1,
                                  .timed_ns = ns,
                                  .min_ns = ns,
                                  .max_ns = ns,
                                  .buckets = &buckets[i],
                                  .bucket_count = 1};
        assert_true(stats_add(&sum, &calls[i]));
    }
    stats_subtract(&sum, &calls[0]);
    stats_subtract(&sum, &calls[1]);
    assert_in_range(sum.max_ns, 1065, 1135);
    stats_free(&sum);
}

int main(void)
{
#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_extremes_of_a_difference_are_none_of_an_earlier_thread),
        WITH_RIG(a_small_step_back_makes_no_giant_duration),
        WITH_RIG(a_large_step_back_makes_no_giant_duration),
        WITH_RIG(a_step_forward_makes_no_giant_duration),
        WITH_RIG(a_reset_on_suspend_makes_no_giant_duration),
        WITH_RIG(a_counter_that_runs_off_follows_the_system_clock),
        WITH_RIG(a_year_and_counts_past_32_bits_are_right_in_every_view),
        WITH_RIG(the_probes_cost_is_taken_out_of_every_enclosing_scope),
        WITH_RIG(too_high_a_cost_makes_no_time_negative),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
