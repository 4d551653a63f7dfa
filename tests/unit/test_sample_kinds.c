/* A new kind of sample is its source and a row of the table. This file has both, and all the rest
 * is the product as it is. */
#include "core/aggregate/sample_tree.h"
#include "profile/merge.h"
#include "query/table.h"
#include "rig.h"
#include "server/history/append.h"
#include "server/history/range_query.h"
#include "server/http/routes.h"
#include "unit.h"

enum { KIND_LOST = 1 };
enum { THREAD = 3, MODULE = 4 };

/* The linker takes this in place of the library's. */
const struct sample_kind sample_kinds[] = {
    {"cpu", SAMPLE_UNIT_NS, "/debug/pprof/profile", true},
    {"lost", SAMPLE_UNIT_BYTES, "/debug/pprof/lost"},
    {NULL},
};

static struct rig rig;
static struct blob *earlier, *later;

static void add(uint32_t kind, uint64_t address, uint64_t count, uint64_t value)
{
    const uint64_t keys[] = {sample_key(SAMPLE_NODE_THREAD, THREAD, 7),
                             sample_key(SAMPLE_NODE_FRAME, MODULE, address)};
    sample_tree_add(&rig.segment, &(struct sample){kind, count, value, keys, 1, COUNT_OF(keys)});
}

/* The function at 0x10 has the most samples of either kind, and that at 0x20 the most bytes. */
static int set_up(__attribute__((unused)) void **state)
{
    rig_open(&rig, 4 * MIB, 2);
    rig.segment.header->info.instance = 1;
    rig.segment.header->unix_offset_ns = clock_ns(CLOCK_REALTIME);
    rig.segment.header->info.started_unix_ns = rig.segment.header->unix_offset_ns + rig.ns;
    for (uint64_t turn = 1; turn <= 2; turn++) {
        add(SAMPLE_KIND_CPU, 0x10, 500, 5 * NS_PER_S);
        add(KIND_LOST, 0x10, 300, 3000);
        add(KIND_LOST, 0x20, 100 * turn * turn, 100000 * turn * turn);
        rig_pass(&rig, 10 * NS_PER_S);
        *(turn == 1 ? &earlier : &later) = rig_snapshot(&rig);
    }
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    blob_drop(earlier);
    blob_drop(later);
    rig_close(&rig);
    return 0;
}

struct asking {
    struct profile profile, baseline;
    struct route route;
    bool as_text;
};

static int put_reply(struct sink *sink, void *context)
{
    struct asking *asking = context;
    const struct request *request = &asking->route.request;
    return asking->route.format ? asking->route.format->put(&asking->profile, request, sink)
           : asking->as_text
               ? request->query->put_text(&asking->profile, request, &(struct screen){sink})
               : query_put_json(&asking->profile, request, sink);
}

/* `fields` are keys and values in turn, as in a URL. */
static void check(struct blob *snapshot, const char *path, const char *fields, bool as_text,
                  const char *expected)
{
    struct asking asking = {.as_text = as_text};
    struct failure failure;
    struct blob *reply;
    char words[128], *rest = words;
    snprintf(words, sizeof words, "%s", fields);
    assert_true(routes_start(&asking.route, path, &failure));
    for (char *key; (key = strsep(&rest, " ")) && key[0];)
        assert_true(routes_take(&asking.route, key, strsep(&rest, " "), &failure));
    assert_true(routes_finish(&asking.route, &failure));
    assert_int_equal(merge_load(&asking.profile, FOLD_NOTHING, &snapshot, 1) |
                         profile_finish(&asking.profile),
                     0);
    assert_int_equal(merge_load(&asking.baseline, FOLD_NOTHING, &earlier, 1) |
                         profile_finish(&asking.baseline),
                     0);
    asking.profile.baseline = &asking.baseline;
    assert_int_equal(blob_fill(&reply, SIZE_MAX, put_reply, &asking), 0);
    if (!strstr((char *)reply->bytes, expected))
        assert_string_equal((char *)reply->bytes, expected);
    blob_drop(reply);
    profile_free(&asking.profile);
    profile_free(&asking.baseline);
}

TEST(hits_shows_each_kind_apart_and_in_its_own_unit)
{
    check(later, "/api/hits", "", false,
          "\"kind\":\"cpu\",\"unit\":\"ns\",\"samples\":1000,\"value\":10000000000,");
    check(later, "/api/hits", "kind lost", false,
          "\"kind\":\"lost\",\"unit\":\"bytes\",\"samples\":1100,\"value\":506000,");
    check(later, "/api/hits", "kind lost", false,
          "[{\"name\":\"n4+0x20\",\"samples\":500,\"value\":500000,");
    check(later, "/api/hits", "kind lost", true, "500   488 KiB  0.00 KiB  98.8%  n4+0x20");
}

TEST(so_do_diff_the_exports_and_the_page)
{
    const char *both = "samples true kind lost target a target b";
    check(later, "/api/diff", both, false,
          "\"before\":{\"samples\":100,\"value\":100000},\"after\":{\"samples\":500,\"value\":"
          "500000}");
    /* The later is twice as long. */
    check(later, "/api/diff", both, true, "9.77 KiB/s  24.4 KiB/s  +150.0%  rose");
    check(later, "/api/export", "format folded samples true", false, "n4+0x10 1000\n");
    check(later, "/api/export", "format folded samples true kind lost", false, "n4+0x20 500000\n");
    check(later, "/api/export", "format speedscope samples true kind lost", false,
          "\"unit\":\"bytes\",\"startValue\":0,\"endValue\":506000,");
    check(later, "/debug/pprof/lost", "format folded", false, "n4+0x10 6000\n");
    check(later, "/api/page", "parts samples_lost", false, ",500000,500000,0]");
    check(later, "/api/page", "parts samples_lost", false,
          "{\"name\":\"lost\",\"unit\":\"bytes\",\"exists\":true,\"name_notes\":[");
    check(later, "/api/page", "parts samples_lost", false, "],\"warnings\":[");
}

TEST(kinds_stay_apart_when_processes_merge)
{
    struct blob *folded;
    assert_int_equal(merge_folded((struct blob *[]){earlier, later}, 2, &folded), 0);
    check(folded, "/api/hits", "", false, "\"samples\":1500,\"value\":15000000000,");
    check(folded, "/api/hits", "kind lost", false, "\"samples\":1500,\"value\":609000,");
    blob_drop(folded);
}

TEST(a_window_of_the_history_has_its_own_samples_of_each_kind)
{
    char folder[] = "/tmp/ringprof-kinds-XXXXXX";
    uint64_t now_ns = rig.ns + rig.segment.header->unix_offset_ns;
    struct history history;
    struct blob *window;
    assert_non_null(mkdtemp(folder));
    assert_int_equal(history_open(&history, folder, NULL), 0);
    assert_int_equal(history_append(&history, earlier, now_ns / NS_PER_MS - 10000, 0), 0);
    assert_int_equal(history_append(&history, later, now_ns / NS_PER_MS, 0), 0);
    assert_int_equal(range_query_run(&history,
                                     &(struct range_query){{now_ns - 5 * NS_PER_S, now_ns},
                                                           now_ns,
                                                           .is_meant = rig_means_any},
                                     &window),
                     0);
    history_close(&history);
    assert_int_equal(rig_remove_folder(folder), 0);
    check(window, "/api/hits", "", false, "\"samples\":500,\"value\":5000000000,");
    check(window, "/api/hits", "kind lost", false, "\"samples\":700,\"value\":403000,");
    blob_drop(window);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hits_shows_each_kind_apart_and_in_its_own_unit),
        cmocka_unit_test(so_do_diff_the_exports_and_the_page),
        cmocka_unit_test(kinds_stay_apart_when_processes_merge),
        cmocka_unit_test(a_window_of_the_history_has_its_own_samples_of_each_kind),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
