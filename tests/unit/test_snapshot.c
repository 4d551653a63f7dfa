/* The snapshot reader, and folding. */
#include "core/aggregate/sample_tree.h"
#include "core/format/snapshot.h"
#include "profile/merge.h"
#include "rig.h"
#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

static struct blob *sample(void)
{
    struct rig rig;
    rig_open_sample(&rig);
    struct blob *snapshot = rig_snapshot(&rig);
    rig_close(&rig);
    return snapshot;
}

static int count_item(void *count, __attribute__((unused)) const struct item *item)
{
    ++*(int *)count;
    return 0;
}

TEST(every_truncation_and_every_flipped_byte_is_refused)
{
    struct blob *snapshot = sample();
    int items = 0;
    for (size_t at = 1; at < snapshot->length; at++) {
        assert_int_equal(snapshot_read(snapshot->bytes, at, count_item, &items), -ENODATA);
        snapshot->bytes[at] ^= 0x10;
        assert_int_not_equal(snapshot_read(snapshot->bytes, snapshot->length, count_item, &items),
                             0);
        snapshot->bytes[at] ^= 0x10;
    }
    assert_int_equal(items, 0);
    assert_int_equal(snapshot_read(snapshot->bytes, snapshot->length, count_item, &items), 0);
    assert_true(items > 300);
    blob_drop(snapshot);
}

static int put_items(struct sink *sink, void *items)
{
    struct snapshot_writer writer;
    snapshot_begin(&writer, sink);
    checksum_add(&writer.checksum, ((struct blob *)items)->bytes, ((struct blob *)items)->length);
    sink_put(sink, ((struct blob *)items)->bytes, ((struct blob *)items)->length);
    return snapshot_finish(&writer);
}

static int load(struct profile *profile, const char *items, size_t length)
{
    struct blob *snapshot;
    assert_int_equal(
        blob_fill(&snapshot, SIZE_MAX, put_items, &(struct blob){(unsigned char *)items, length}),
        0);
    assert_int_equal(profile_start(profile), 0);
    int error = profile_add(profile, snapshot);
    blob_drop(snapshot);
    return error ? error : profile_finish(profile);
}

#define PROCESS "\1\5\0\0\0\0\0"
#define THREAD "\3\2\0\0"

TEST(items_and_numbers_of_a_later_version_are_skipped)
{
    static const char items[] = PROCESS "\x63\3abc"
                                        "\2\x08\4\3\0\0\x7f\2n3" THREAD "\4\7\4\1\3\0\7\0!";
    struct profile profile;
    assert_int_equal(load(&profile, items, sizeof items - 1), 0);
    assert_int_equal(rig_path(&profile, "n3")->calls, 7);
    profile_free(&profile);
}

TEST(items_out_of_order_are_damage)
{
    static const char no_process[] = THREAD, no_thread[] = PROCESS "\4\3\1\1\0",
                      no_parent[] = PROCESS THREAD "\4\3\1\2\0";
    const char *const cases[] = {no_process, no_thread, no_parent};
    const size_t sizes[] = {sizeof no_process, sizeof no_thread, sizeof no_parent};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct profile profile;
        assert_int_equal(load(&profile, cases[i], sizes[i] - 1), -EBADMSG);
        profile_free(&profile);
    }
}

static void open_profile(struct profile *profile, struct blob *const *snapshots, size_t count)
{
    assert_int_equal(profile_start(profile), 0);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(profile_add(profile, snapshots[i]), 0);
    assert_int_equal(profile_finish(profile), 0);
}

static uint64_t samples_in(const struct profile *profile)
{
    uint64_t samples = 0;
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++)
        samples += profile->samples.nodes.at[i].samples;
    return samples;
}

TEST(ever_new_stacks_stay_under_the_cap_and_lose_no_sample)
{
    struct rig rig;
    struct profile profile;
    rig_open(&rig, MIB, 2);
    for (int i = 0; i < 50000; i++) {
        uint64_t keys[6] = {sample_key(SAMPLE_NODE_THREAD, 3, rig_random(2000))};
        for (size_t at = 1; at < COUNT_OF(keys); at++)
            keys[at] = sample_key(SAMPLE_NODE_FRAME, 4, rig_random(1000));
        sample_tree_add(&rig.segment,
                        &(struct sample){SAMPLE_KIND_CPU, 1, NS_PER_MS, keys, 1, COUNT_OF(keys)});
    }
    rig_profile(&rig, &profile);
    assert_int_equal(samples_in(&profile), 50000);
    assert_in_range(rig.segment.header->slab_bytes, MIB / 10, MIB / 5);
    profile_free(&profile);
    rig_close(&rig);
}

TEST(a_fold_has_the_numbers_of_its_parts)
{
    struct blob *one = sample(), *three[] = {one, one, one}, *folded;
    struct profile parts, sum;
    assert_int_equal(merge_folded(three, 3, &folded), 0);
    open_profile(&parts, three, 3);
    open_profile(&sum, &folded, 1);
    assert_int_equal(sum.processes.at[0].processes, 3);
    assert_int_equal(samples_in(&sum), 45);
    assert_int_equal(sum.samples.nodes.count, parts.samples.nodes.count);
    assert_int_equal(sum.merged.list.count, parts.merged.list.count);
    const char *const paths[] = {"n3", "n3/n4", "n3/n6/n9", "(untimed)/n5"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const struct stats *a = rig_path(&parts, paths[i]), *b = rig_path(&sum, paths[i]);
        assert_memory_equal(a, b, offsetof(struct stats, total_error));
        assert_int_equal(a->bucket_count, b->bucket_count);
    }
    profile_free(&parts);
    profile_free(&sum);
    blob_drop(folded);
    blob_drop(one);
}

TEST(folding_ever_new_paths_takes_bounded_room_and_loses_no_call)
{
    enum { TURNS = 12, CHAINS = 3000, LINKS = 4 };
    static struct rig_thread thread;
    struct blob *both[2] = {NULL, NULL};
    for (int turn = 0; turn < TURNS; turn++) {
        struct rig rig;
        rig_open(&rig, 64 * MIB, 60);
        rig_start_thread(&rig, &thread, "main");
        for (int chain = 0; chain < CHAINS; chain++) {
            for (int i = 0; i < LINKS; i++)
                rig_enter(&thread, NAME_FIRST_FREE + (uint32_t)rig_random(60));
            rig_pass(&rig, 100);
            while (thread.depth)
                rig_exit(&thread);
        }
        struct blob *sum;
        both[turn != 0] = rig_snapshot(&rig);
        assert_int_equal(merge_folded(both, turn ? 2 : 1, &sum), 0);
        blob_drop(both[0]);
        blob_drop(both[1]);
        both[0] = sum;
        rig_close(&rig);
    }
    struct profile profile;
    uint64_t calls = 0;
    open_profile(&profile, both, 1);
    for (uint32_t i = 0; i < profile.merged.list.count; i++)
        calls += profile.merged.list.at[i].stats.calls;
    assert_int_equal(calls, TURNS * CHAINS * LINKS);
    assert_int_equal(profile_total_ns(&profile), TURNS * CHAINS * 100);
    assert_in_range(profile.merged.list.count, 32768, 45000);
    profile_free(&profile);
    blob_drop(both[0]);
}

static struct blob *stored(const char *path)
{
    struct blob *snapshot;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(blob_read(&snapshot, MIB, fd), 0);
    close(fd);
    return snapshot;
}

static uint64_t samples_of(const struct profile *profile, const char *function)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        sum += strcmp(profile->names.list.at[node->name].text, function) ? 0 : node->samples;
    }
    return sum;
}

/* Two points of one host. The daemon of version 0.1 wrote the first, whose frames have only names:
 * 259, 104 and 2 samples in these. The second has addresses, and 526, 205 and 10. */
TEST(a_window_across_an_upgrade_has_only_its_own_samples)
{
    struct blob *before = stored(FORMATS "/upgrade-before.ringprof"),
                *after = stored(FORMATS "/upgrade-after.ringprof");
    struct profile window;
    assert_int_equal(merge_load(&window, FOLD_THREADS, &after, 1), 0);
    assert_int_equal(profile_subtract(&window, before), 0);
    assert_int_equal(samples_of(&window, "seventy"), 267);
    assert_int_equal(samples_of(&window, "thirty"), 101);
    assert_int_equal(samples_of(&window, "[kernel]"), 8);
    assert_int_equal(samples_in(&window), 377);
    profile_free(&window);
    blob_drop(before);
    blob_drop(after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_truncation_and_every_flipped_byte_is_refused),
        cmocka_unit_test(items_and_numbers_of_a_later_version_are_skipped),
        cmocka_unit_test(items_out_of_order_are_damage),
        cmocka_unit_test(ever_new_stacks_stay_under_the_cap_and_lose_no_sample),
        cmocka_unit_test(a_fold_has_the_numbers_of_its_parts),
        cmocka_unit_test(folding_ever_new_paths_takes_bounded_room_and_loses_no_call),
        cmocka_unit_test(a_window_across_an_upgrade_has_only_its_own_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
