/* The verdicts of `diff` on ranges, under a clock that the test moves. */
#include "core/aggregate/sample_tree.h"
#include "profile/merge.h"
#include "query/table.h"
#include "rig.h"
#include "server/http/routes.h"
#include "unit.h"

enum { SCOPE = 3, THREAD = 4, MODULE = 5 };
#define INTERVAL_BYTES (512 * (uint64_t)KIB)

/* What the host does in a range. */
struct work {
    uint64_t seconds, calls, cpu_samples;
    uint64_t allocated, kept; /* samples of the heap */
};

struct asking {
    struct profile profile, baseline;
    struct route route;
    bool as_text;
};

static void add_samples(struct rig *rig, uint32_t kind, uint64_t count, uint64_t each)
{
    const uint64_t keys[] = {sample_key(SAMPLE_NODE_THREAD, THREAD, 7),
                             sample_key(SAMPLE_NODE_FRAME, MODULE, 0x10)};
    if (count)
        sample_tree_add(&rig->segment,
                        &(struct sample){kind, count, count * each, keys, 1, COUNT_OF(keys)});
}

static struct blob *after_work(struct rig_thread *thread, struct work work)
{
    struct rig *rig = thread->rig;
    uint64_t end_ns = rig->ns + work.seconds * NS_PER_S;
    for (uint64_t i = 0; i < work.calls; i++)
        rig_call(thread, SCOPE, 100 * NS_PER_US);
    add_samples(rig, SAMPLE_KIND_CPU, work.cpu_samples, 10 * NS_PER_MS);
    add_samples(rig, SAMPLE_KIND_ALLOC, work.allocated, INTERVAL_BYTES);
    add_samples(rig, SAMPLE_KIND_HEAP, work.kept, INTERVAL_BYTES);
    rig_pass(rig, end_ns - rig->ns);
    return rig_snapshot(rig);
}

/* Without `from`, of the whole life. */
static void load(struct profile *profile, struct blob *from, struct blob *to)
{
    assert_int_equal(merge_load(profile, FOLD_THREADS, &to, 1), 0);
    assert_int_equal(from ? profile_subtract(profile, from) : 0, 0);
    assert_int_equal(profile_finish(profile), 0);
}

static int put_reply(struct sink *sink, void *context)
{
    struct asking *asking = context;
    const struct request *request = &asking->route.request;
    return asking->as_text
               ? request->query->put_text(&asking->profile, request, &(struct screen){sink})
               : query_put_json(&asking->profile, request, sink);
}

/* `fields` are keys and values in turn, as in a URL. JSON is asked for if `expected` has a quote.
 */
static void check_reply(struct asking *asking, const char *fields, const char *expected)
{
    struct failure failure;
    struct blob *reply;
    char words[128], *rest = words;
    snprintf(words, sizeof words, "target a target b %s", fields);
    assert_true(routes_start(&asking->route, "/api/diff", &failure));
    for (char *key; (key = strsep(&rest, " ")) && key[0];)
        assert_true(routes_take(&asking->route, key, strsep(&rest, " "), &failure));
    assert_true(routes_finish(&asking->route, &failure));
    asking->as_text = !strchr(expected, '"');
    asking->profile.baseline = &asking->baseline;
    assert_int_equal(blob_fill(&reply, SIZE_MAX, put_reply, asking), 0);
    if (!strstr((char *)reply->bytes, expected))
        assert_string_equal((char *)reply->bytes, expected);
    blob_drop(reply);
    profile_free(&asking->profile);
    profile_free(&asking->baseline);
}

static void start(struct rig *rig, struct rig_thread *thread)
{
    rig_open(rig, 16 * MIB, 3);
    struct header *header = rig->segment.header;
    header->unix_offset_ns = clock_ns(CLOCK_REALTIME);
    header->info.started_unix_ns = header->unix_offset_ns + rig->ns;
    header->info.instance = 1;
    header->info.heap_interval = INTERVAL_BYTES;
    rig_start_thread(rig, thread, "main");
}

/* Two ranges of one host, the one right after the other. */
static void check(struct work before, struct work after, const char *fields, const char *expected)
{
    struct rig rig;
    struct rig_thread thread;
    struct asking asking = {0};
    struct blob *points[3];
    start(&rig, &thread);
    points[0] = after_work(&thread, (struct work){1});
    points[1] = after_work(&thread, before);
    points[2] = after_work(&thread, after);
    load(&asking.baseline, points[0], points[1]);
    load(&asking.profile, points[1], points[2]);
    check_reply(&asking, fields, expected);
    for (size_t i = 0; i < COUNT_OF(points); i++)
        blob_drop(points[i]);
    rig_close(&rig);
}

static const char *const sums[] = {"metric calls", "metric self", "metric total", "samples true"};

TEST(a_steady_host_has_not_changed_though_the_ranges_differ_in_length)
{
    const struct work longer = {20, 2000, 1000}, shorter = {10, 1000, 500};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        check(longer, shorter, sums[i], "0.0%  noise");
        check(shorter, longer, sums[i], "\"verdict\":\"noise\"");
    }
    check(longer, shorter, "metric calls", " 100/s  100/s ");
    check(longer, shorter, "metric calls", "\"before\":{\"calls\":2000,");
    check(longer, shorter, "metric calls", "\"length_ns\":20000000000,");
    check(shorter, longer, "metric calls fail_over 10%", "\"rates\":true,\"failed\":false");
}

TEST(as_much_in_half_of_the_time_is_a_rise)
{
    const struct work slow = {20, 1000, 500}, fast = {10, 1000, 500};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        check(slow, fast, sums[i], "+100.0%  rose");
        check(fast, slow, sums[i], "-50.0%  fell");
    }
    check(slow, fast, "metric self fail_over 10%", "+100.0%  OVER THE LIMIT");
}

TEST(what_chance_puts_into_a_range_is_noise)
{
    check((struct work){10, 12}, (struct work){10, 20}, "metric calls", "noise");
    check((struct work){1, 1}, (struct work){100, 600}, "metric calls", "noise");
    check((struct work){10, 3}, (struct work){10, 12}, "", "noise");
}

TEST(from_3_to_368_calls_is_no_noise)
{
    const struct work few = {10, 3, 3}, many = {10, 368, 368};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        check(few, many, sums[i], "x123  rose");
        check(many, few, sums[i], "-99.2%  fell");
    }
    check(few, many, "", "0.3/s  36.8/s    x123  calls rose");
    check(few, many, "fail_over 10%", "\"verdict\":\"rose\",\"metric\":\"calls\",\"failed\":false");
}

TEST(a_function_is_new_or_has_vanished_only_beyond_the_errors)
{
    const struct work none = {10}, few = {10, .cpu_samples = 2, .allocated = 2},
                      many = {10, .cpu_samples = 13, .allocated = 13};
    const char *const kinds[] = {"samples true", "samples true kind alloc"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        check(none, few, kinds[i], "\"verdict\":\"noise\"");
        check(few, none, kinds[i], "\"verdict\":\"noise\"");
        check(none, many, kinds[i], "\"verdict\":\"new\"");
        check(many, none, kinds[i], "\"verdict\":\"vanished\"");
        /* At that rate, one second may well have none. */
        check((struct work){1}, many, kinds[i], "\"verdict\":\"noise\"");
        check(many, (struct work){1}, kinds[i], "\"verdict\":\"noise\"");
    }
    check(none, (struct work){10, 1}, "", "\"verdict\":\"new\"");
}

TEST(nor_is_a_steady_leak_but_a_cache_that_grows_by_chance_is)
{
    const struct work leak = {10, .allocated = 40, .kept = 40};
    const struct work cache = {10, .allocated = 2000, .kept = 40};
    check(leak, leak, "samples true kind heap", "+0.0%  keeps growing");
    check(leak, leak, "samples true kind heap", "\"verdict\":\"rose\",\"keeps_growing\":true");
    check(leak, leak, "samples true kind alloc", "noise");
    check(cache, cache, "samples true kind heap", "noise");
}

TEST(of_two_whole_runs_the_one_that_takes_longer_has_risen)
{
    struct asking asking = {0};
    for (uint64_t run = 1; run <= 2; run++) {
        struct rig rig;
        struct rig_thread thread;
        start(&rig, &thread);
        rig.segment.header->info.state = PROCESS_EXITED;
        struct blob *end = after_work(&thread, (struct work){5 * run, .cpu_samples = 500 * run});
        load(run == 1 ? &asking.baseline : &asking.profile, NULL, end);
        blob_drop(end);
        rig_close(&rig);
    }
    check_reply(&asking, "samples true", "5.00 s  10.0 s  +100.0%  rose");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_host_has_not_changed_though_the_ranges_differ_in_length),
        cmocka_unit_test(as_much_in_half_of_the_time_is_a_rise),
        cmocka_unit_test(what_chance_puts_into_a_range_is_noise),
        cmocka_unit_test(from_3_to_368_calls_is_no_noise),
        cmocka_unit_test(a_function_is_new_or_has_vanished_only_beyond_the_errors),
        cmocka_unit_test(nor_is_a_steady_leak_but_a_cache_that_grows_by_chance_is),
        cmocka_unit_test(of_two_whole_runs_the_one_that_takes_longer_has_risen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
