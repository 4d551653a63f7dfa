/* Random nestings under a fake clock, against a list of every call. */
#include "rig.h"
#include "unit.h"

#define THREADS 3
#define NAMES 5
#define DEEPEST 7
#define STEPS 6000

struct call {
    char path[4 * DEEPEST + 1];
    uint32_t name;
    int parent;
    uint64_t start_ns, duration_ns, children_ns;
    bool is_open, is_inside_itself;
};

static struct call calls[STEPS];
static int call_count;

static void begin(struct rig_thread *thread, int *innermost)
{
    struct call *call = &calls[call_count];
    char above[sizeof call->path] = "";
    *call = (struct call){.name = NAME_FIRST_FREE + (uint32_t)rig_random(NAMES),
                          .parent = *innermost,
                          .start_ns = thread->rig->ns,
                          .is_open = true};
    if (call->parent >= 0)
        memcpy(above, calls[call->parent].path, sizeof above);
    snprintf(call->path, sizeof call->path, "%.24sn%c/", above, (char)('0' + call->name));
    for (int at = call->parent; at >= 0; at = calls[at].parent)
        call->is_inside_itself |= calls[at].name == call->name;
    *innermost = call_count++;
    rig_enter(thread, call->name);
}

static void end(struct rig_thread *thread, int *innermost)
{
    struct call *call = &calls[*innermost];
    call->duration_ns = thread->rig->ns - call->start_ns;
    call->is_open = false;
    *innermost = call->parent;
    rig_exit(thread);
}

static void act_at_random(struct rig *rig)
{
    static struct rig_thread threads[THREADS];
    int innermost[THREADS];
    call_count = 0;
    for (int i = 0; i < THREADS; i++) {
        rig_start_thread(rig, &threads[i], "worker");
        innermost[i] = -1;
    }
    for (int step = 0; step < STEPS; step++) {
        uint64_t which = rig_random(THREADS);
        struct rig_thread *thread = &threads[which];
        rig_pass(rig, rig_random(UINT64_C(2) << rig_random(24)));
        if (thread->depth < DEEPEST && (!thread->depth || rig_random(5) < 2))
            begin(thread, &innermost[which]);
        else
            end(thread, &innermost[which]);
        if (!rig_random(500))
            rig_drain(rig);
        if (!thread->depth && !rig_random(40)) {
            rig_end_thread(thread);
            rig_start_thread(rig, thread, rig_random(2) ? "worker" : "helper");
        }
    }
    rig_pass(rig, 1000);
    for (int i = call_count; i-- > 0;) {
        if (calls[i].is_open)
            calls[i].duration_ns = rig->ns - calls[i].start_ns;
        if (calls[i].parent >= 0)
            calls[calls[i].parent].children_ns += calls[i].duration_ns;
    }
}

static int compare(const void *a, const void *b)
{
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void check_percentiles(const struct stats *stats, uint64_t *durations, uint64_t count)
{
    static const uint32_t ranks[] = {1, 5000, 9000, 9900, 9990, 9999};
    qsort(durations, count, sizeof *durations, compare);
    assert_int_equal(stats->min_ns, durations[0]);
    assert_int_equal(stats->max_ns, durations[count - 1]);
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        uint64_t truth = durations[(count * ranks[i] + 9999) / 10000 - 1];
        assert_in_range(stats_percentile_ns(stats, ranks[i]), truth - truth * 35 / 1000,
                        truth + truth * 35 / 1000);
    }
}

/* The calls on one path, or with no path all those of a name. */
static void check(const struct stats *stats, const char *path, uint32_t name)
{
    static uint64_t durations[STEPS];
    struct stats expected = {0};
    for (const struct call *call = calls; call < calls + call_count; call++) {
        if (path ? strcmp(call->path, path) != 0 : call->name != name)
            continue;
        expected.total_ns += path || !call->is_inside_itself ? call->duration_ns : 0;
        expected.self_ns += call->duration_ns - call->children_ns;
        expected.open += call->is_open;
        if (!call->is_open) {
            expected.timed_ns += call->duration_ns;
            durations[expected.calls++] = call->duration_ns;
        }
    }
    assert_non_null(stats);
    assert_memory_equal(stats, &expected, offsetof(struct stats, min_ns));
    if (expected.calls)
        check_percentiles(stats, durations, expected.calls);
}

TEST(trees_and_sums_equal_the_list_of_calls)
{
    for (int round = 0; round < 8; round++) {
        struct rig rig;
        struct profile profile;
        /* With the smaller cap, threads share their histograms. */
        rig_open(&rig, round % 2 ? 64 * MIB : 4 * MIB, NAMES);
        act_at_random(&rig);
        rig_profile(&rig, &profile);
        for (int i = 0; i < call_count; i++)
            check(rig_path(&profile, calls[i].path), calls[i].path, 0);
        struct stats *sums = paths_sum(&profile.merged, profile.names.list.count);
        for (uint32_t name = NAME_FIRST_FREE; name < NAME_FIRST_FREE + NAMES; name++)
            check(&sums[name], NULL, name);
        paths_free_sums(sums, profile.names.list.count);
        profile_free(&profile);
        rig_close(&rig);
    }
}

TEST(percentiles_hold_when_processes_are_merged)
{
    enum { PROCESSES = 4, CALLS = 30000 };
    static uint64_t durations[PROCESSES * CALLS];
    static struct rig_thread thread;
    struct profile profile;
    assert_int_equal(profile_start(&profile), 0);
    for (uint64_t process = 0; process < PROCESSES; process++) {
        struct rig rig;
        rig_open(&rig, 4 * MIB, 1);
        rig_start_thread(&rig, &thread, "main");
        for (uint64_t i = 0; i < CALLS; i++) {
            durations[process * CALLS + i] = rig_random(UINT64_C(8) << rig_random(8 + 6 * process));
            rig_call(&thread, 3, durations[process * CALLS + i]);
        }
        struct blob *snapshot = rig_snapshot(&rig);
        assert_int_equal(profile_add(&profile, snapshot), 0);
        blob_drop(snapshot);
        rig_close(&rig);
    }
    assert_int_equal(profile_finish(&profile), 0);
    check_percentiles(rig_path(&profile, "n3"), durations, COUNT_OF(durations));
    profile_free(&profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trees_and_sums_equal_the_list_of_calls),
        cmocka_unit_test(percentiles_hold_when_processes_are_merged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
