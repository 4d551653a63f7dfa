/* Slow calls under a fake clock, against a list of every call. */
#include "core/slowlog/slow_calls.h"
#include "rig.h"
#include "unit.h"
#include "views/slow_analysis.h"

enum { ROOT = NAME_FIRST_FREE, REQUEST, BRANCH, LEAF };
#define REQUESTS 60
#define MOST_INSIDE 5000

static struct request {
    uint64_t duration_ns, count;
    struct item_slice inside[MOST_INSIDE];
} requests[REQUESTS];

static struct rig_thread thread;

static uint64_t some_time_ns(void)
{
    return 1 + rig_random(UINT64_C(1) << 20) * rig_random(UINT64_C(1) << rig_random(12)) % 3000017;
}

static void serve(struct rig *rig, struct request *request)
{
    uint64_t start_ns = rig->ns, wanted = rig_random(UINT64_C(2) << rig_random(12));
    rig_enter(&thread, REQUEST);
    for (request->count = 0; request->count < wanted;) {
        struct item_slice *branch = &request->inside[request->count++];
        *branch = (struct item_slice){BRANCH, 1, .start_ns = rig->ns - start_ns};
        rig_enter(&thread, BRANCH);
        for (uint64_t left = rig_random(rig_random(20) ? 3 : 600); left; left--) {
            struct item_slice *leaf = &request->inside[request->count++];
            *leaf = (struct item_slice){LEAF, 2, .start_ns = rig->ns - start_ns,
                                        .duration_ns = some_time_ns()};
            rig_call(&thread, LEAF, leaf->duration_ns);
        }
        rig_pass(rig, some_time_ns());
        rig_exit(&thread);
        branch->duration_ns = rig->ns - start_ns - branch->start_ns;
        if (!rig_random(100))
            rig_drain(rig);
    }
    rig_pass(rig, some_time_ns());
    rig_exit(&thread);
    request->duration_ns = rig->ns - start_ns;
}

static void check_timeline(const struct profile *profile, const struct slow_entry *call,
                           const struct request *request)
{
    struct stats sums[LEAF + 1] = {0};
    struct timeline timeline;
    uint64_t shortest_ns = UINT64_MAX, shown_self_ns = 0, all_ns = 0, found = 0;
    timeline_make(&timeline, profile, sums, call, MOST_SLICES);
    assert_int_equal(timeline.count - 1, min_u64(request->count, MOST_SLICES));
    assert_int_equal(timeline.omitted_calls, request->count - (timeline.count - 1));
    for (uint32_t i = 1; i < timeline.count; i++)
        shortest_ns = min_u64(shortest_ns, timeline.rows[i].is.duration_ns);
    for (const struct item_slice *true_call = request->inside;
         true_call < request->inside + request->count; true_call++) {
        bool is_shown = false;
        for (uint32_t i = 1; i < timeline.count; i++)
            is_shown |=
                !memcmp(&timeline.rows[i].is, true_call, offsetof(struct item_slice, children_ns));
        assert_true(is_shown || true_call->duration_ns <= shortest_ns);
        found += is_shown;
        all_ns += true_call->depth == 1 ? true_call->duration_ns : 0;
        shown_self_ns += is_shown ? true_call->duration_ns : 0;
        for (const struct item_slice *leaf = true_call + 1;
             is_shown && true_call->depth == 1 && leaf < request->inside + request->count &&
             leaf->depth == 2;
             leaf++)
            shown_self_ns -= leaf->duration_ns;
    }
    assert_int_equal(found, timeline.count - 1);
    assert_in_range(timeline.omitted_ns + shown_self_ns, all_ns - all_ns / 100000,
                    all_ns + all_ns / 100000);
}

TEST(the_slowest_keep_their_longest_children_and_the_sum_of_the_rest)
{
    for (int round = 0; round < 6; round++) {
        struct rig rig;
        struct profile profile;
        rig_open(&rig, 64 * MIB, 4);
        rig_start_thread(&rig, &thread, "worker");
        if (round % 2)
            rig_enter(&thread, ROOT);
        for (int i = 0; i < REQUESTS; i++)
            serve(&rig, &requests[i]);
        rig_profile(&rig, &profile);
        for (const struct request *request = requests; request < requests + REQUESTS; request++) {
            const struct slow_entry *call = NULL;
            int slower = 0;
            for (int i = 0; i < REQUESTS; i++)
                slower += requests[i].duration_ns > request->duration_ns;
            for (uint32_t i = 0; i < profile.slows.calls.count; i++) {
                const struct item_slow *kept = &profile.slows.calls.at[i].is;
                if (kept->name == REQUEST && kept->duration_ns == request->duration_ns)
                    call = &profile.slows.calls.at[i];
            }
            assert_true(call || slower >= SLOW_RANKS);
            if (call)
                check_timeline(&profile, call, request);
        }
        profile_free(&profile);
        rig_close(&rig);
    }
}

static uint32_t count_of_length(struct rig *rig, uint64_t ns)
{
    struct profile profile;
    uint32_t count = 0;
    rig_profile(rig, &profile);
    for (uint32_t i = 0; i < profile.slows.calls.count; i++)
        count += profile.slows.calls.at[i].is.duration_ns == ns;
    profile_free(&profile);
    return count;
}

static void run_windows(struct rig *rig, int count)
{
    for (int window = 0; window < count; window++) {
        rig_pass(rig, SLOW_WINDOW_NS);
        rig_drain(rig);
        for (int i = 0; i < 20; i++)
            rig_call(&thread, REQUEST, 1000);
    }
}

TEST(start_up_outliers_do_not_hold_every_place)
{
    struct rig rig;
    rig_open(&rig, 64 * MIB, 4);
    rig_start_thread(&rig, &thread, "worker");
    for (int i = 0; i < 50; i++)
        rig_call(&thread, REQUEST, 90 * NS_PER_MS);
    run_windows(&rig, 100);
    uint32_t bytes = rig.segment.header->slow_bytes;
    rig_call(&thread, REQUEST, 5 * NS_PER_MS);
    assert_int_equal(count_of_length(&rig, 5 * NS_PER_MS), 1);
    run_windows(&rig, 29);
    assert_int_equal(count_of_length(&rig, 5 * NS_PER_MS), 1);
    run_windows(&rig, 61);
    assert_int_equal(count_of_length(&rig, 5 * NS_PER_MS), 0);
    assert_int_equal(count_of_length(&rig, 90 * NS_PER_MS), SLOW_RANKS);
    assert_in_range(rig.segment.header->slow_bytes, 1, bytes + 4096);
    rig_close(&rig);
}

TEST(a_crowd_of_names_stays_in_its_share_and_leaves_room_for_a_stall)
{
    enum { NAMES = 1500 };
    struct rig rig;
    rig_open(&rig, 4 * MIB, NAMES + 1);
    rig_start_thread(&rig, &thread, "worker");
    for (int turn = 0; turn < 40; turn++) {
        for (uint32_t name = NAME_FIRST_FREE + 1; name <= NAME_FIRST_FREE + NAMES; name++)
            rig_call(&thread, name, 1 + rig_random(50000));
        rig_pass(&rig, 3 * NS_PER_S);
        rig_drain(&rig);
        assert_in_range(rig.segment.header->slow_bytes, 1, rig.segment.geometry.bytes / 10);
    }
    rig_call(&thread, NAME_FIRST_FREE, 5 * NS_PER_MS);
    assert_int_equal(count_of_length(&rig, 5 * NS_PER_MS), 1);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_slowest_keep_their_longest_children_and_the_sum_of_the_rest),
        cmocka_unit_test(start_up_outliers_do_not_hold_every_place),
        cmocka_unit_test(a_crowd_of_names_stays_in_its_share_and_leaves_room_for_a_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
