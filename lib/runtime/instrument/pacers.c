#include "runtime/instrument/pacers.h"

/* They make at most this part of the calls. */
#define PACERS_PART 8
/* Where phases of different work take turns, pacers that stayed would speak for only one of them.
 */
#define STEADY_OVERLAP 0.75
/* A function is in step with the hottest if its calls are this near to what that one's suggest. */
#define IN_STEP 0.1

struct mix {
    double calls, rate; /* of all functions: just now, and before */
    double level;       /* the hottest one's calls over its rate */
};

static struct mix mix_of(struct call_rate *rates, uint32_t count)
{
    struct mix mix = {0};
    double highest = 0;
    EACH_TAKING_PART (each, rates, count) {
        mix.calls += each->cycle.counted;
        mix.rate += each->cycle.rate;
        if (each->cycle.rate > highest) {
            highest = each->cycle.rate;
            mix.level = each->cycle.counted / highest;
        }
    }
    return mix;
}

static bool is_steady(struct pacers *pacers, struct call_rate *rates, uint32_t count,
                      struct mix mix)
{
    if (mix.rate <= 0 || mix.calls < LEAST_PACED)
        return false;
    pacers->overlap *= FADING;
    pacers->cycles = FADING * pacers->cycles + 1;
    EACH_TAKING_PART (each, rates, count)
        pacers->overlap += min_double(each->cycle.rate / mix.rate, each->cycle.counted / mix.calls);
    return mix.level > 0 && pacers->overlap >= STEADY_OVERLAP * pacers->cycles;
}

static bool is_in_step(const struct call_rate *function, double level)
{
    double off = function->cycle.counted - level * function->cycle.rate;
    return function->cycle.counted >= LEAST_PACED / 2 &&
           max_double(off, -off) <= IN_STEP * function->cycle.counted;
}

/* With a `level`, only those that are in step with it. Gives their calls. */
static double pick(struct call_rate *rates, uint32_t count, uint32_t first, double most_calls,
                   double level)
{
    double calls = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct call_rate *each = &rates[(first + i) % count];
        each->cycle.is_patched = each->cycle.takes_part && each->cycle.counted &&
                                 calls + each->cycle.counted <= most_calls &&
                                 (level <= 0 || is_in_step(each, level));
        calls += each->cycle.is_patched ? each->cycle.counted : 0;
    }
    return calls;
}

void pacers_choose(struct pacers *pacers, struct call_rate *rates, uint32_t count, uint32_t random,
                   double affordable_rate)
{
    struct mix mix = mix_of(rates, count);
    bool may_stay = is_steady(pacers, rates, count, mix) && affordable_rate > 0;
    double affordable = may_stay ? mix.calls * affordable_rate / mix.rate : 0;
    uint64_t most = round_u64(mix.calls / PACERS_PART);
    for (uint64_t calls = min_u64(max_u64(round_u64(affordable), LEAST_PACED), most);
         may_stay && LEAST_PACED <= calls && calls <= most; calls *= 2) {
        pacers->calls = pick(rates, count, random % count, (double)calls, mix.level);
        if (pacers->calls >= LEAST_PACED) {
            pacers->stay = min_double(affordable / pacers->calls, 1);
            return;
        }
    }
    pacers->calls = pick(rates, count, random % count, (double)most, 0);
    pacers->stay = 0;
}
