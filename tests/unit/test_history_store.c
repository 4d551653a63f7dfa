/* The history over days of a fake clock. */
#include "profile/books.h"
#include "profile/merge.h"
#include "rig.h"
#include "server/history/append.h"
#include "server/history/name_sums.h"
#include "server/history/range_query.h"
#include "server/history/retention.h"
#include "unit.h"

#include <ftw.h>
#include <signal.h>
#include <sys/resource.h>

#define MINUTE_NS (60 * NS_PER_S)
#define START_NS (UINT64_C(20000) * 1440 * MINUTE_NS)
#define STALL_MINUTE 123

static char folder[] = "/tmp/ringprof-archive-XXXXXX";
static struct history history;
static struct rig rig;
static struct rig_thread thread;
static uint64_t disk_bytes;

static uint64_t unix_ns(void)
{
    return rig.ns + rig.segment.header->unix_offset_ns;
}

static void complain(const char *path, const char *problem)
{
    printf("%s %s\n", path, problem);
    abort();
}

static int add_size(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path, (void)place;
    disk_bytes += kind == FTW_F ? (uint64_t)status->st_size : 0;
    return 0;
}

static void begin(void)
{
    rig_open(&rig, 4 * MIB, 2);
    rig.segment.header->unix_offset_ns = START_NS - rig.ns;
    rig.segment.header->info.started_unix_ns = START_NS;
    rig.segment.header->info.instance = 1;
    rig_start_thread(&rig, &thread, "main");
    assert_int_equal(history_open(&history, folder, complain), 0);
}

/* In minute M, M % 7 + 1 calls take M + 1 microseconds each. */
static void live(uint64_t minutes, uint64_t cap_bytes)
{
    begin();
    for (uint64_t minute = 0; minute < minutes; minute++) {
        rig_pass(&rig, NS_PER_S);
        for (uint64_t i = 0; i <= minute % 7; i++)
            rig_call(&thread, 3, (minute + 1) * NS_PER_US);
        if (minute == STALL_MINUTE)
            rig_call(&thread, 4, NS_PER_S);
        rig_pass(&rig, START_NS + (minute + 1) * MINUTE_NS - unix_ns());
        struct blob *snapshot = rig_snapshot(&rig);
        assert_int_equal(history_append(&history, snapshot, unix_ns() / NS_PER_MS, 0), 0);
        history_thin(&history, unix_ns() / NS_PER_MS);
        retention_run(&history, cap_bytes);
        blob_drop(snapshot);
    }
    history_close(&history);
    assert_int_equal(history_open(&history, folder, complain), 0);
}

static int clean_up(void **state)
{
    (void)state;
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s", history.folder);
    history_close(&history);
    rig_close(&rig);
    return rig_remove_folder(path);
}

/* Gives the minutes that were covered. */
static struct interval check_window(uint64_t from_minute, uint64_t to_minute)
{
    struct range_query query = {
        {START_NS + from_minute * MINUTE_NS, START_NS + to_minute * MINUTE_NS},
        unix_ns(),
        true,
        .is_meant = rig_means_any};
    struct blob *window;
    struct profile profile;
    assert_int_equal(range_query_run(&history, &query, &window), 0);
    assert_int_equal(
        profile_start(&profile) | profile_add(&profile, window) | profile_finish(&profile), 0);
    uint64_t first = (profile_interval(&profile).from_unix_ns - START_NS) / MINUTE_NS, calls = 0,
             ns = 0;
    uint64_t end = (profile_interval(&profile).to_unix_ns - START_NS) / MINUTE_NS;
    for (uint64_t minute = first; minute < end; minute++) {
        calls += minute % 7 + 1;
        ns += (minute % 7 + 1) * (minute + 1) * NS_PER_US;
    }
    const struct stats *stats = rig_path(&profile, "n3");
    assert_int_equal(stats->calls, calls);
    assert_int_equal(stats->total_ns, ns);
    assert_in_range(stats->min_ns, (first + 1) * 965, (first + 1) * 1035);
    assert_in_range(stats->max_ns, end * 965, end * 1035);
    if (first || end < 100)
        assert_int_equal(profile.slows.calls.at[0].is.duration_ns == NS_PER_S,
                         first <= STALL_MINUTE && STALL_MINUTE < end);
    profile_free(&profile);
    blob_drop(window);
    return (struct interval){first, end};
}

TEST(old_windows_grow_coarser_and_stay_exact)
{
    enum { MINUTES = 1500 };
    live(MINUTES, UINT64_MAX);
    assert_in_range(history.series.at[0].points.count, 200, 230);
    for (int i = 0; i < 200; i++) {
        uint64_t from = rig_random(MINUTES),
                 to = from + 1 + rig_random(min_u64(MINUTES - from, i % 2 ? 9 : 900));
        uint64_t slack = MINUTES - from < 59 ? 0 : MINUTES - from < 700 ? 4 : 29;
        struct interval covered = check_window(from, to);
        assert_in_range(covered.from_unix_ns, excess_u64(from, slack), from);
        assert_in_range(covered.to_unix_ns, to, to + slack);
    }
    check_window(STALL_MINUTE, STALL_MINUTE + 1);
}

TEST(at_the_cap_the_oldest_go)
{
    live(300, 200 * KIB);
    assert_int_equal(nftw(folder, add_size, 8, 0), 0);
    assert_in_range(disk_bytes, 1, history.series.at[0].bytes);
    assert_in_range(history.series.at[0].bytes, 150 * KIB, 200 * KIB);
    assert_int_equal(check_window(290, 295).from_unix_ns, 290);
    assert_in_range(check_window(200, 299).from_unix_ns, 270, 280);
}

/* The last snapshot of a process that lived for a second, with the calls that the rig has. */
static struct blob *end_process(const char *name, uint64_t uid)
{
    struct process_info *info = &rig.segment.header->info;
    snprintf(info->name, sizeof info->name, "%s", name);
    info->uid = uid;
    info->pid = ++info->instance;
    info->started_unix_ns = unix_ns();
    rig_pass(&rig, NS_PER_S);
    struct blob *live_one = rig_snapshot(&rig), *ended;
    struct profile profile;
    assert_int_equal(profile_start(&profile) | profile_add(&profile, live_one), 0);
    profile.processes.at[0].state = PROCESS_EXITED;
    assert_int_equal(save_profile(&profile, SAVE_TOTALS, &ended), 0);
    profile_free(&profile);
    blob_drop(live_one);
    return ended;
}

static void record_process(const char *name, uint64_t uid)
{
    struct blob *snapshot = end_process(name, uid);
    assert_int_equal(history_append(&history, snapshot, unix_ns() / NS_PER_MS, 0), 0);
    blob_drop(snapshot);
}

static bool is_named(void *wanted, uint64_t uid, uint64_t pid, const char *name)
{
    (void)uid, (void)pid;
    return strcmp(name, wanted) == 0;
}

static uint64_t calls_between(const char *name, uint64_t from_unix_ns, uint64_t to_unix_ns)
{
    struct range_query query = {
        {from_unix_ns, to_unix_ns}, unix_ns(), true, .is_meant = is_named, .context = (void *)name};
    struct blob *window;
    struct profile profile;
    assert_int_equal(range_query_run(&history, &query, &window), 0);
    assert_int_equal(
        profile_start(&profile) | profile_add(&profile, window) | profile_finish(&profile), 0);
    uint64_t calls = rig_path(&profile, "n3")->calls;
    profile_free(&profile);
    blob_drop(window);
    return calls;
}

TEST(too_many_processes_of_one_name_join_its_sum_and_push_no_other_out)
{
    enum { MANY = RETENTION_MOST_SERIES + 100 };
    begin();
    rig_call(&thread, 3, NS_PER_US);
    record_process("neighbour", 1000);
    record_process("stranger", 1001);
    for (int i = 0; i < MANY; i++)
        record_process("brief", 1000);
    retention_run(&history, UINT64_MAX);
    assert_in_range(history.series.count, RETENTION_MOST_SERIES / 2, RETENTION_MOST_SERIES);
    assert_int_equal(calls_between("neighbour", START_NS, unix_ns()), 1);
    assert_int_equal(calls_between("stranger", START_NS, unix_ns()), 1);
    assert_int_equal(calls_between("brief", START_NS, unix_ns()), MANY);
}

TEST(an_old_burst_of_processes_stays_in_its_own_hour)
{
    enum { CROWD = 10, CROWDS = 3, HOURS = 5 };
    begin();
    rig_call(&thread, 3, NS_PER_US);
    for (uint64_t hour = 0; hour < HOURS; hour++) {
        rig_pass(&rig, START_NS + (hour * 60 + 20) * MINUTE_NS - unix_ns());
        for (int i = 0; i < CROWDS; i++) {
            struct blob *snapshots[CROWD];
            struct addition crowd = {.uid = 1000, .name = "brief"};
            uint64_t unwritten;
            for (int j = 0; j < CROWD; j++)
                snapshots[j] = end_process("brief", 1000);
            crowd.snapshots.at = snapshots;
            crowd.snapshots.count = CROWD;
            crowd.unix_ms = unix_ns() / NS_PER_MS;
            assert_int_equal(name_sums_record(&history, &crowd, &unwritten), 0);
            for (int j = 0; j < CROWD; j++)
                blob_drop(snapshots[j]);
        }
    }
    rig_pass(&rig, 1440 * MINUTE_NS);
    history_thin(&history, unix_ns() / NS_PER_MS);
    assert_int_equal(history.series.count, 1);
    assert_in_range(history.series.at[0].points.count, 1, 2 * HOURS);
    for (uint64_t hour = 0; hour < HOURS; hour++)
        assert_int_equal(calls_between("brief", START_NS + hour * 60 * MINUTE_NS,
                                       START_NS + (hour + 1) * 60 * MINUTE_NS),
                         CROWD * CROWDS);
}

static void record_crowd(uint32_t count)
{
    struct blob *snapshots[8];
    struct addition crowd = {.uid = 1000, .name = "brief", .snapshots = {snapshots, count}};
    uint64_t unwritten;
    for (uint32_t i = 0; i < count; i++)
        snapshots[i] = end_process("brief", 1000);
    crowd.unix_ms = unix_ns() / NS_PER_MS;
    name_sums_record(&history, &crowd, &unwritten);
    assert_int_equal(unwritten, 0);
    while (count)
        blob_drop(snapshots[--count]);
}

static uint64_t count_missing(void)
{
    struct range_query query = {{START_NS, unix_ns()}, unix_ns(), .is_meant = rig_means_any};
    struct blob *window;
    struct profile profile;
    assert_int_equal(range_query_run(&history, &query, &window), 0);
    assert_int_equal(merge_load(&profile, FOLD_NOTHING, &window, 1), 0);
    uint64_t missing = BOOKS_SUM(&profile, missing_processes);
    profile_free(&profile);
    blob_drop(window);
    return missing;
}

TEST(what_a_full_disk_refuses_is_held_within_a_cap_or_counted)
{
    struct rlimit before;
    uint64_t ended = 0;
    begin();
    rig_call(&thread, 3, NS_PER_US);
    history.most_held_bytes = 256 * KIB;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    for (uint32_t i = 0; i < 200; i++) {
        record_crowd(i % 8 + 1);
        ended += i % 8 + 1;
    }
    uint64_t held_bytes = history.held_bytes;
    uint64_t kept = calls_between("brief", START_NS, unix_ns());
    /* As when other programs have taken the memory. */
    history.most_held_bytes = held_bytes + 16 * KIB;
    for (int i = 0; i < 50; i++)
        record_crowd(2);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_in_range(held_bytes, 1, 256 * KIB);
    assert_int_equal(kept, ended);
    assert_int_equal(count_missing(), 100);

    history_flush(&history);
    assert_int_equal(history.held_bytes, 0);
    history_close(&history);
    assert_int_equal(history_open(&history, folder, complain), 0);
    assert_int_equal(calls_between("brief", START_NS, unix_ns()), ended);
    assert_int_equal(count_missing(), 100);
}

static int put_trend(struct sink *sink, void *query)
{
    return timeseries_put_json(&history, query, &(struct request){0}, sink);
}

/* The lengths in seconds of a trend's windows, each after a space. */
static void assert_trend(uint64_t from_s, uint64_t to_s, const char *wanted)
{
    struct range_query query = {{START_NS + from_s * NS_PER_S, START_NS + to_s * NS_PER_S},
                                unix_ns(),
                                .is_meant = rig_means_any,
                                .step_ms = 10000};
    struct blob *reply;
    char found[512] = "";
    assert_int_equal(blob_fill(&reply, MIB, put_trend, &query), 0);
    for (char *at = (char *)reply->bytes; (at = strstr(at, "\"busy_ns\":")); at++)
        snprintf(found + strlen(found), sizeof found - strlen(found), " %llu",
                 strtoull(at + strlen("\"busy_ns\":"), NULL, 10) / NS_PER_S);
    assert_string_equal(found, wanted);
    blob_drop(reply);
}

TEST(a_trend_is_as_fine_as_the_history_is_at_each_age)
{
    begin();
    for (int step = 0; step < 60; step++) {
        rig_call(&thread, 3, 10 * NS_PER_S);
        struct blob *snapshot = rig_snapshot(&rig);
        assert_int_equal(history_append(&history, snapshot,
                                        START_NS / NS_PER_MS + (uint64_t)(step + 1) * 10000, 0),
                         0);
        history_thin(&history, unix_ns() / NS_PER_MS);
        blob_drop(snapshot);
    }
    assert_trend(180, 360, " 60 60 10 10 10 10 10 10");
    assert_trend(130, 140, " 60");
    assert_trend(500, 530, " 10 10 10");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(old_windows_grow_coarser_and_stay_exact, clean_up),
        cmocka_unit_test_teardown(at_the_cap_the_oldest_go, clean_up),
        cmocka_unit_test_teardown(too_many_processes_of_one_name_join_its_sum_and_push_no_other_out,
                                  clean_up),
        cmocka_unit_test_teardown(an_old_burst_of_processes_stays_in_its_own_hour, clean_up),
        cmocka_unit_test_teardown(what_a_full_disk_refuses_is_held_within_a_cap_or_counted,
                                  clean_up),
        cmocka_unit_test_teardown(a_trend_is_as_fine_as_the_history_is_at_each_age, clean_up),
    };
    int failures = mkdtemp(folder) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    return remove(folder) || failures;
}
