/* What the map of code knows between two readings. */
#include "core/sampler/code_map.h"
#include "core/util/clock.h"
#include "unit.h"

/* Where no process has anything. */
#define NOWHERE (UINT64_C(1) << 60)
#define PAGE UINT64_C(4096)

static struct code_map map;
static uint64_t later_ns;

/* Our own map, once its time for reading is used up. */
static int set_up(__attribute__((unused)) void **state)
{
    static uint64_t memory[32768];
    code_map_start(&map, memory, sizeof memory);
    assert_true(code_map_refresh(&map, 0));
    map.paid_ns = UINT64_MAX;
    later_ns = map.read_to_ns + 1;
    return 0;
}

static void tell(uint64_t start, uint64_t pages, const char *path)
{
    code_map_note_mapping(&map, &(struct mapping){start, start + pages * PAGE, .path = path},
                          later_ns);
}

static const struct code_range *find(uint64_t address)
{
    return code_map_find(&map, address, later_ns);
}

TEST(anonymous_code_is_known_at_once_in_any_order_and_overlap)
{
    bool is_code[500] = {0};
    unsigned seed = 1;
    for (int turn = 0; turn < 200; turn++) {
        uint64_t first = (uint64_t)rand_r(&seed) % 490, pages = 1 + (uint64_t)rand_r(&seed) % 8;
        tell(NOWHERE + first * PAGE, pages, "");
        memset(is_code + first, true, pages);
        assert_false(code_map_refresh(&map, 0));
        for (size_t i = 0; i < COUNT_OF(is_code); i++)
            assert_int_equal(find(NOWHERE + i * PAGE) != NULL, is_code[i]);
    }
    assert_non_null(find((uintptr_t)set_up)->file);
}

TEST(a_full_map_takes_no_more)
{
    for (uint64_t i = 2 * (uint64_t)map.capacity; i > 0; i--)
        tell(NOWHERE + 2 * i * PAGE, 1, "");
    assert_int_equal(map.count, map.capacity - map.file_capacity);
    assert_non_null(find((uintptr_t)set_up)->file);
}

TEST(anonymous_code_over_a_file_has_no_name_until_the_next_reading)
{
    tell((uintptr_t)set_up / PAGE * PAGE, 1, "");
    assert_null(find((uintptr_t)set_up));
}

TEST(running_code_counts_as_anonymous_only_for_want_of_a_reading)
{
    code_map_note_running(&map, NOWHERE, map.read_from_ns - 1);
    assert_null(find(NOWHERE));
    code_map_note_running(&map, NOWHERE + 5, later_ns);
    assert_null(find(NOWHERE)->file);
    assert_null(find(NOWHERE + PAGE));

    map.paid_ns = 0;
    code_map_note_running(&map, NOWHERE + PAGE, later_ns);
    assert_null(find(NOWHERE + PAGE));
    assert_true(code_map_refresh(&map, 0));
    assert_null(find(NOWHERE));
}

TEST(a_library_that_was_told_of_is_not_taken_for_anonymous_code)
{
    tell(NOWHERE, 4, "/lib/new.so");
    code_map_note_running(&map, NOWHERE, later_ns);
    assert_null(find(NOWHERE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(anonymous_code_is_known_at_once_in_any_order_and_overlap, set_up),
        cmocka_unit_test_setup(a_full_map_takes_no_more, set_up),
        cmocka_unit_test_setup(anonymous_code_over_a_file_has_no_name_until_the_next_reading,
                               set_up),
        cmocka_unit_test_setup(running_code_counts_as_anonymous_only_for_want_of_a_reading, set_up),
        cmocka_unit_test_setup(a_library_that_was_told_of_is_not_taken_for_anonymous_code, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
