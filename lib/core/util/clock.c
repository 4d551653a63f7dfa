#include "core/util/clock.h"

/* Over a shorter stretch, the jitter of reading two clocks would show in the rate. */
#define SHORTEST_SLOPE_NS NS_PER_MS
#define SETTLED_RATE_NS (10 * NS_PER_MS)
#define JITTER_NS (2 * NS_PER_US)

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* A thread that is preempted between the two clocks reads too much. */
uint64_t clock_unix_offset_ns(void)
{
    uint64_t before_ns = clock_ns(CLOCK_MONOTONIC), unix_ns = clock_ns(CLOCK_REALTIME);
    uint64_t after_ns = clock_ns(CLOCK_MONOTONIC);
    return (after_ns - before_ns < NS_PER_MS ? unix_ns : clock_ns(CLOCK_REALTIME)) - after_ns;
}

struct clock_pair clock_pair_now(bool hardware)
{
    if (!hardware) {
        uint64_t ns = clock_ns(CLOCK_MONOTONIC);
        return (struct clock_pair){ns | CLOCK_TICKS_ARE_NS, ns};
    }
    /* The narrowest of three tries is one that nothing interrupted. */
    struct clock_pair best = {0, 0};
    uint64_t narrowest = UINT64_MAX;
    for (int try = 0; try < 3; try++) {
        uint64_t before = clock_hardware_ticks();
        uint64_t ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t width = clock_hardware_ticks() - before;
        if (width <= narrowest) {
            narrowest = width;
            best = (struct clock_pair){before + width / 2, ns};
        }
    }
    return best;
}

uint64_t clock_scale(uint64_t ticks, uint64_t rate)
{
    __extension__ unsigned __int128 ns = (unsigned __int128)ticks * rate >> 32;
    return ns > INT64_MAX ? INT64_MAX : (uint64_t)ns;
}

static uint64_t slope(struct clock_pair from, struct clock_pair to)
{
    if (to.ticks <= from.ticks || to.ns <= from.ns || (from.ticks ^ to.ticks) & CLOCK_TICKS_ARE_NS)
        return 0;
    return (uint64_t)(__extension__((unsigned __int128)(to.ns - from.ns) << 32) /
                      (to.ticks - from.ticks));
}

static bool ran_evenly(struct clock_pair from, struct clock_pair to, uint64_t rate)
{
    uint64_t passed_ns = to.ns - from.ns;
    uint64_t counted_ns = clock_scale(to.ticks - from.ticks, rate);
    return max_u64(passed_ns, counted_ns) - min_u64(passed_ns, counted_ns) <=
           passed_ns / 1000 + JITTER_NS;
}

void clock_rate_update(struct clock_rate *rate, struct clock_pair now)
{
    if (now.ticks & CLOCK_TICKS_ARE_NS)
        return;
    uint64_t measured = slope(rate->origin, now);
    uint64_t stretch_ns = now.ns - rate->origin.ns;
    if (!measured || !rate->origin.ns) {
        rate->origin = now;
    } else if (!rate->rate || stretch_ns < SETTLED_RATE_NS) {
        if (!rate->rate || stretch_ns >= SHORTEST_SLOPE_NS / 10)
            rate->rate = measured;
    } else if (ran_evenly(rate->origin, now, rate->rate)) {
        rate->rate = measured;
    } else {
        /* A step, or a rate that was wrong. The next stretch tells which. */
        if (rate->doubted)
            rate->rate = measured;
        rate->doubted = !rate->doubted;
        rate->origin = now;
        return;
    }
    if (stretch_ns >= SETTLED_RATE_NS)
        rate->doubted = false;
}

struct clock_window clock_window_between(struct clock_pair from, struct clock_pair to,
                                         uint64_t known_rate)
{
    struct clock_window window = {.from = from, .to = to, .rate = known_rate};
    window.to.ns = max_u64(from.ns, to.ns);
    uint64_t measured = slope(from, to);
    if (from.ticks & to.ticks & CLOCK_TICKS_ARE_NS)
        window.rate = CLOCK_RATE_ONE;
    else if (!known_rate)
        window.rate = measured;
    window.even = measured && ran_evenly(from, to, window.rate);
    if (!window.even)
        return window;
    if (to.ns - from.ns >= SHORTEST_SLOPE_NS)
        window.rate = measured;
    window.quick_ticks = min_u64(to.ticks - from.ticks, UINT64_MAX / max_u64(window.rate, 1));
    return window;
}

uint64_t clock_window_ns(const struct clock_window *window, uint64_t ticks)
{
    const struct clock_pair from = window->from, to = window->to;
    if (ticks & CLOCK_TICKS_ARE_NS)
        return min_u64(max_u64(ticks & ~CLOCK_TICKS_ARE_NS, from.ns), to.ns);

    uint64_t span_ns = to.ns - from.ns;
    uint64_t after_ns = clock_scale(ticks - from.ticks, window->rate);
    uint64_t before_ns = clock_scale(to.ticks - ticks, window->rate);
    /* If the counter stepped, a record fits the end of the window on its own side of the step. */
    if (after_ns <= span_ns)
        return from.ns + after_ns;
    if (before_ns <= span_ns)
        return to.ns - before_ns;
    return window->even && ticks < from.ticks ? from.ns : to.ns;
}
