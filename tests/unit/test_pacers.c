/* Which resting functions go on being counted between cycles, and for how long. */
#include "runtime/instrument/pacers.h"
#include "unit.h"

enum { HOT = NAME_FIRST_FREE, WARM, RARE, BURSTY, NAMES };

/* The rates from before are a millionth of `before`. */
static uint32_t choose(struct pacers *pacers, const uint32_t before[4], const uint32_t now[4],
                       uint32_t random, double affordable_calls)
{
    struct call_rate rates[NAMES] = {{0}};
    uint32_t chosen = 0;
    for (uint32_t name = HOT; name < NAMES; name++) {
        rates[name].cycle.takes_part = true;
        rates[name].cycle.rate = (float)before[name - HOT] / 1e6F;
        rates[name].cycle.counted = now[name - HOT];
    }
    pacers_choose(pacers, rates, NAMES, random, affordable_calls / 1e6);
    for (uint32_t name = HOT; name < NAMES; name++)
        chosen |= (uint32_t)rates[name].cycle.is_patched << name;
    return chosen;
}

TEST(in_a_steady_mix_only_those_in_step_stay_and_no_longer_than_the_budget_allows)
{
    const uint32_t before[] = {20000, 1000, 100, 20}, now[] = {20000, 1010, 100, 90};
    for (uint32_t random = 0; random < NAMES; random++) {
        struct pacers pacers = {0};
        assert_int_equal(choose(&pacers, before, now, random, 300), 1 << RARE);
        assert_float_equal(pacers.stay, 1, 0.01);
        assert_int_equal(choose(&pacers, before, now, random, 25), 1 << RARE);
        assert_float_equal(pacers.stay, 0.25, 0.01);
        assert_int_equal(choose(&pacers, before, now, random, 0),
                         1 << WARM | 1 << RARE | 1 << BURSTY);
        assert_float_equal(pacers.stay, 0, 0);
    }
}

TEST(where_phases_take_turns_none_stays_though_two_cycles_in_a_row_agree)
{
    const uint32_t first[] = {20000, 0, 100, 0}, second[] = {0, 20000, 0, 100};
    struct pacers pacers = {0};
    for (int turn = 0; turn < 10; turn++) {
        choose(&pacers, second, first, 0, 300);
        assert_int_equal(choose(&pacers, first, first, 0, 300), 1 << RARE);
        assert_float_equal(pacers.stay, 0, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            in_a_steady_mix_only_those_in_step_stay_and_no_longer_than_the_budget_allows),
        cmocka_unit_test(where_phases_take_turns_none_stays_though_two_cycles_in_a_row_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
