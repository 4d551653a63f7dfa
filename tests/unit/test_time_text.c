/* Times as people write them. */
#include "text/time_text.h"
#include "unit.h"

#include <time.h>

/* 2026-10-25 10:00:00 UTC. The clocks went back that night, from 03:00 to 02:00. */
#define NOW_S UINT64_C(1792922400)
#define HOUR_S 3600

static void expect(struct time_range when, int64_t from_s, int64_t to_s)
{
    struct interval interval;
    struct failure failure = {0};
    time_range_resolve(when, NOW_S * NS_PER_S, &interval, &failure);
    assert_string_equal(failure.message, "");
    assert_int_equal((int64_t)(interval.from_unix_ns / NS_PER_S - NOW_S), from_s);
    assert_int_equal(interval.to_unix_ns, to_s ? (NOW_S + (uint64_t)to_s) * NS_PER_S : UINT64_MAX);
}

static void refuse(struct time_range when, const char *reason)
{
    struct interval interval;
    struct failure failure = {0};
    assert_false(time_range_resolve(when, NOW_S * NS_PER_S, &interval, &failure));
    assert_non_null(strstr(failure.message, reason));
}

TEST(lengths_of_time)
{
    static const char *const ways[] = {"1h30m",    "90m",       "5400s",      "1.5h",
                                       " 1H 30M ", "1,5 hours", "\"90 min\"", "1 hr 1800 sec"};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        expect((struct time_range){.last = ways[i]}, -5400, 0);
    expect((struct time_range){.last = "5m", .to = "10:00"}, -HOUR_S - 300, -HOUR_S);
    static const char *const bad[] = {"", "5", "m", "1h30", "-5m", "5 months", "1e3s", "5m;"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        refuse((struct time_range){.last = bad[i]}, "with a unit");
}

TEST(moments)
{
    static const char *const ways[] = {"10:00",
                                       "10:00:00",
                                       "10am",
                                       "10:00 AM",
                                       "today 10:00",
                                       "09:00Z",
                                       "09:00 UTC",
                                       "1h ago",
                                       "-1h",
                                       "now-1h",
                                       "60 minutes ago",
                                       "2026-10-25 10:00",
                                       "2026/10/25 10:00:00",
                                       "2026-10-25T09:00:00Z",
                                       "2026-10-25t09:00:00.000z",
                                       "2026-10-25 11:00:00+02:00",
                                       "2026-10-25T03:30:00-0530",
                                       "@1792918800"};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        expect((struct time_range){.from = ways[i]}, -HOUR_S, 0);
    expect((struct time_range){.from = "2026-10-25"}, -12 * HOUR_S, 0);
    expect((struct time_range){.from = "yesterday 9:00"}, -27 * HOUR_S, 0);
    static const char *const bad[] = {"3",          "24:00",      "3:5",       "13pm",
                                      "2026-02-30", "10/25/2026", "03:00 CEST"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        refuse((struct time_range){.from = bad[i]}, "cannot read the time");
}

TEST(a_time_of_day_is_the_last_that_has_passed)
{
    expect((struct time_range){.from = "04:00", .to = "04:05"}, -7 * HOUR_S, -7 * HOUR_S + 300);
    expect((struct time_range){.from = "23:55", .to = "00:05"}, -12 * HOUR_S - 300,
           -12 * HOUR_S + 300);
    expect((struct time_range){.from = "10:58", .to = "11:05"}, -120, 0);
    refuse((struct time_range){.from = "04:05", .to = "04:00"}, "empty");
    refuse((struct time_range){.from = "04:00", .to = "04:00"}, "empty");
}

TEST(the_hours_when_the_clocks_change_are_ambiguous)
{
    refuse((struct time_range){.from = "02:30"}, "came twice");
    refuse((struct time_range){.from = "2026-03-29 02:30"}, "never came");
    expect((struct time_range){.from = "02:30+02:00"}, -10 * HOUR_S + 1800, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lengths_of_time),
        cmocka_unit_test(moments),
        cmocka_unit_test(a_time_of_day_is_the_last_that_has_passed),
        cmocka_unit_test(the_hours_when_the_clocks_change_are_ambiguous),
    };
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
    tzset();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
