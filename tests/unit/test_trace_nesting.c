/* A trace's slices nest in a viewer's floats, whatever ties they had. */
#include "export/trace_nesting.h"
#include "unit.h"

#define MOST 400

static struct trace_slice slices[MOST], before[MOST];
static uint32_t count, parents[MOST];
static uint64_t now_ns;
static unsigned seed;

/* Half of the gaps between two probes are 0, as where the probes' cost is taken out. */
static void add_call(uint32_t parent, uint64_t depth) /* NOLINT(misc-no-recursion) */
{
    uint32_t at = count++;
    parents[at] = parent;
    now_ns += rand_r(&seed) % 2 ? 0 : 100;
    before[at] = (struct trace_slice){at, now_ns, .tid = 1, .depth = depth};
    while (count < MOST && depth < 8 && rand_r(&seed) % 2)
        add_call(at, depth + 1);
    now_ns += at + 1 < count && rand_r(&seed) % 2 ? 0 : 100;
    before[at].duration_ns = now_ns - before[at].start_unix_ns;
}

static double start_us(uint32_t at)
{
    return (double)slices[at].start_unix_ns / 1000;
}

static double end_us(uint32_t at)
{
    return start_us(at) + (double)slices[at].duration_ns / 1000;
}

TEST(each_call_is_drawn_in_its_caller_and_all_but_as_long_as_it_was)
{
    for (unsigned first_seed = 0; first_seed < 200; first_seed++) {
        seed = first_seed;
        now_ns = (uint64_t)rand_r(&seed) * 1000 + 1;
        for (count = 0; count < MOST;)
            add_call(NONE, 1);
        for (uint32_t i = 0; i < MOST; i++)
            slices[i] = before[MOST - 1 - i];
        assert_true(trace_nest(slices, MOST));
        uint32_t top = NONE;
        for (uint32_t i = 0; i < MOST; top = i++) {
            while (top != NONE && start_us(i) >= end_us(top))
                top = parents[top];
            assert_int_equal(slices[i].name, i);
            assert_int_equal(top, parents[i]);
            assert_true(top == NONE || end_us(i) <= end_us(top));
            assert_in_range(before[i].duration_ns - slices[i].duration_ns, 0, before[i].depth);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_is_drawn_in_its_caller_and_all_but_as_long_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
