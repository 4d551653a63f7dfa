/* Values, patterns, times and names as text. */
#include "core/format/parse_value.h"
#include "core/util/glob.h"
#include "core/util/print.h"
#include "rig.h"
#include "runtime/record/cxx_name.h"
#include "text/units.h"
#include "unit.h"

#include <fnmatch.h>
#include <signal.h>

TEST(values_that_make_no_sense_are_refused)
{
    static const char *const nonsense[] = {"", " ", "-1", "1e3", "2%%", "1,000", "five", "3 4"};
    uint32_t ppm = 7;
    uint64_t bytes = 7;
    int signal = 7;
    for (size_t i = 0; i < COUNT_OF(nonsense); i++) {
        assert_false(parse_budget(nonsense[i], &ppm));
        assert_false(parse_bytes(nonsense[i], &bytes));
        assert_false(parse_signal(nonsense[i], &signal));
    }
    assert_false(parse_budget("101", &ppm));
    assert_false(parse_bytes("99999999999999999999999G", &bytes));
    assert_false(parse_signal("KILL", &signal));
    assert_false(parse_signal("segv", &signal));
    assert_true(ppm == 7 && bytes == 7 && signal == 7);
}

TEST(values_have_their_meanings)
{
    uint32_t ppm = 0;
    uint64_t bytes = 0;
    int signal = 1;
    assert_true(parse_budget("2", &ppm) && ppm == 20000);
    assert_true(parse_budget(" Exact\r\n", &ppm) && ppm == BUDGET_EXACT);
    assert_true(parse_bytes("1.5 GiB", &bytes) && bytes == 1536 * (uint64_t)MIB);
    assert_true(parse_bytes("64", &bytes) && bytes == 64 * (uint64_t)MIB);
    assert_true(parse_signal("None", &signal) && signal == 0);
    assert_true(parse_signal("SIGRTMIN+3", &signal) && signal == SIGRTMIN + 3);
}

TEST(patterns_match_as_fnmatch_has_them)
{
    static const char *const pieces[] = {"a", "b", "_", "*", "?", "[ab]", "[!a]", "[a-c]", "\\*"};
    for (int round = 0; round < 100000; round++) {
        char pattern[64] = "", text[8] = "";
        for (uint64_t i = rig_random(5), used = 0; i > 0; i--, used = strlen(pattern))
            snprintf(pattern + used, sizeof pattern - used, "%s",
                     pieces[rig_random(COUNT_OF(pieces))]);
        for (uint64_t i = rig_random(6); i-- > 0;)
            text[i] = "abc_*"[rig_random(5)];
        assert_int_equal(glob_matches(pattern, text, strlen(text)), fnmatch(pattern, text, 0) == 0);
    }
    assert_true(glob_matches("?析", "解析", strlen("解析")));
}

TEST(times_read_as_strftime_has_them)
{
    for (int round = 0; round < 20000; round++) {
        time_t seconds = (time_t)rig_random(UINT64_C(1) << 33);
        char ours[PRINT_TIME_BYTES], theirs[PRINT_TIME_BYTES];
        struct tm parts;
        strftime(theirs, sizeof theirs, "%Y-%m-%dT%H:%M:%S.042Z", gmtime_r(&seconds, &parts));
        print_time((uint64_t)seconds * NS_PER_S + 42 * NS_PER_MS, ours);
        assert_string_equal(ours, theirs);
    }
}

TEST(units_never_round_into_a_false_statement)
{
    assert_string_equal(units_time(999).text, "999 ns");
    assert_string_equal(units_time(999499).text, "999 us");
    assert_string_equal(units_time(999500).text, "1.00 ms");
    assert_string_equal(units_time(3599 * NS_PER_S).text, "59m 59s");
    assert_string_equal(units_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(units_share(99999, 100000).text, "99.9%");
    assert_string_equal(units_share(1, 100000).text, "<0.1%");
    assert_string_equal(units_share(0, 0).text, "0.0%");
}

TEST(a_signature_gives_the_qualified_name)
{
    static const char *const cases[][2] = {
        {"int main()", "main"},
        {"static const char* net::Pool<T>::take(int) const [with T = char]", "net::Pool<T>::take"},
        {"std::map<int, std::vector<int> > a::b(void (*)(int))", "a::b"},
        {"bool Key::operator<(const Key&) const", "Key::operator<"},
        {"void Job::operator()(int)", "Job::operator()"},
        {"void (anonymous namespace)::run()", "(anonymous namespace)::run"},
        {"Server::~Server()", "Server::~Server"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t length = strlen(cases[i][0]);
        const char *name = cxx_name(cases[i][0], &length);
        assert_int_equal(length, strlen(cases[i][1]));
        assert_memory_equal(name, cases[i][1], length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_that_make_no_sense_are_refused),
        cmocka_unit_test(values_have_their_meanings),
        cmocka_unit_test(patterns_match_as_fnmatch_has_them),
        cmocka_unit_test(times_read_as_strftime_has_them),
        cmocka_unit_test(units_never_round_into_a_false_statement),
        cmocka_unit_test(a_signature_gives_the_qualified_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
