#include "profile/idle_waits.h"

#include "core/format/limits.h"
#include "profile/wait_stacks.h"

#include <stdlib.h>

/* An event loop is within so many frames of its thread's start, or waits within so many of where
 * it calls its work. */
#define EVENT_LOOP_DEPTH 5
#define DISPATCH_DEPTH 2
/* A wait with less than this part of its thread's is no evidence. An event loop takes more to be
 * doubted, since its thread may have waited further out while the program started. */
#define LEAST_PART 1000
#define LEAST_PART_FOR_EVENTS 100
/* A pool that waits for what its own threads hold has at least one of them at work all the time.
 * This leaves room for the error of sampling. */
#define MOST_THREADS_AT_WORK 0.75
/* A wait of less than this may only be slow, though it fills the profile. */
#define LEAST_DORMANT_NS NS_PER_S

/* Of one thread. Those of its waits that are evidence form a list. */
struct thread_waits {
    uint64_t value;
    uint32_t first_plus_one;
};

struct evidence {
    const struct profile *profile;
    const struct wait_stack *stacks;
    struct thread_waits *threads; /* by node */
    uint32_t *next_plus_one;      /* by stack */
    uint64_t length_ns;
};

/* Threads that began in the same function: the least and the most depth of each call. */
struct pool {
    uint32_t least[WAIT_CALL_LOCK + 1], most[WAIT_CALL_LOCK + 1];
};

/* The waits at one stack, and what else their threads have waited for. */
struct place {
    const struct wait_stack *stack;
    uint32_t threads;
    uint64_t value, all_ns, longest_ns; /* here; anywhere; and the most of one thread */
    uint64_t nested_ns;                 /* in the same call, but deeper */
    bool is_dormant;                    /* a thread was never woken */
    bool has_outer;                     /* they may be waiting for work elsewhere */
    bool blocks_at_work, dispatches;
};

static bool is_handover(enum wait_call call)
{
    return call == WAIT_CALL_CONDITION || call == WAIT_CALL_SEMAPHORE;
}

static void weigh_other(const struct evidence *evidence, struct place *place,
                        const struct wait_stack *other)
{
    const struct wait_stack *stack = place->stack;
    bool is_deeper = other->depth > stack->depth;
    if (other->place == stack->place || other->call == WAIT_CALL_LOCK)
        return;
    if (stack->call == WAIT_CALL_EPOLL) {
        place->has_outer |=
            other->depth < stack->depth && other->call >= WAIT_CALL_EPOLL &&
            other->value >= evidence->threads[other->thread].value / LEAST_PART_FOR_EVENTS;
        place->dispatches |=
            is_deeper && other->call != WAIT_CALL_EPOLL &&
            wait_stacks_shared_depth(evidence->profile, stack, other) + DISPATCH_DEPTH >=
                stack->depth;
    } else if (other->call == WAIT_CALL_DISK) {
        place->blocks_at_work = true;
    } else if (other->call == WAIT_CALL_SLEEP) {
        /* An interpreter calls its locks through more frames than its sleep. */
        place->blocks_at_work |= is_deeper || stack->is_recursive;
    } else if (!is_deeper) {
        place->has_outer = true;
    } else if (other->call == stack->call) {
        place->nested_ns += other->value;
    } else {
        place->blocks_at_work |= !is_handover(other->call);
    }
}

static struct place weigh(const struct evidence *evidence, const struct wait_stack *first,
                          const struct wait_stack *end)
{
    struct place place = {first};
    for (const struct wait_stack *at = first; at < end; at++) {
        const struct thread_waits *thread = &evidence->threads[at->thread];
        place.value += at->value;
        place.is_dormant |= at->samples == 1 && at->value == thread->value &&
                            at->value >= max_u64(evidence->length_ns / 2, LEAST_DORMANT_NS);
        if (at > first && at->thread == at[-1].thread)
            continue;
        place.threads++;
        place.all_ns += thread->value;
        place.longest_ns = max_u64(place.longest_ns, thread->value);
        for (uint32_t i = thread->first_plus_one; i; i = evidence->next_plus_one[i - 1])
            weigh_other(evidence, &place, &evidence->stacks[i - 1]);
    }
    return place;
}

/* Whether there were times at which all of its threads waited here, so that none held what they
 * were waiting for. The history merges threads of one name, which then outlast the profile. */
static bool has_run_dry(const struct evidence *evidence, const struct place *place)
{
    double life_ns = (double)max_u64(min_u64(place->longest_ns, evidence->length_ns), 1);
    double threads = (double)max_u64(place->threads, round_u64((double)place->all_ns / life_ns));
    return threads > 1 && place->value > place->all_ns / 2 &&
           (double)(place->value + place->nested_ns) / life_ns > threads - MOST_THREADS_AT_WORK;
}

/* A queue of work and a queue for a backend have stacks of the same shape. So a condition needs
 * more than its depth to count. */
static bool is_for_work(const struct evidence *evidence, const struct pool *pool,
                        const struct wait_stack *first, const struct wait_stack *end)
{
    if (first->call == WAIT_CALL_POLL)
        return first->has_children;
    if (first->call != WAIT_CALL_EPOLL && !is_handover(first->call))
        return first->call == WAIT_CALL_ACCEPT;
    struct place place = weigh(evidence, first, end);
    bool is_outermost = first->depth <= pool->least[first->call];
    if (place.has_outer || first->depth >= MAX_DEPTH)
        return false;
    if (first->call == WAIT_CALL_EPOLL)
        return (first->depth <= EVENT_LOOP_DEPTH && !first->inherited) ||
               (is_outermost &&
                (first->depth <= first->inherited + EVENT_LOOP_DEPTH || place.dispatches));
    if (place.blocks_at_work && has_run_dry(evidence, &place))
        return true;
    return place.is_dormant && is_outermost &&
           (first->depth == 1 ||
            (first->depth == 2 && place.threads > 1 && pool->most[first->call] > first->depth));
}

static bool move_to_idle(struct samples *samples, uint32_t index)
{
    uint32_t path[MAX_DEPTH], count = 0, place = NONE;
    for (uint32_t at = index; at != NONE; at = samples->nodes.at[at].parent) {
        if (count == MAX_DEPTH)
            return true;
        path[count++] = at;
    }
    while (count) {
        struct sample_node node = samples->nodes.at[path[--count]];
        node.parent = place;
        node.kind = SAMPLE_KIND_IDLE;
        if ((place = samples_intern(samples, node, true)) == NONE)
            return false;
    }
    struct sample_node *from = &samples->nodes.at[index], *to = &samples->nodes.at[place];
    to->samples += from->samples;
    to->value += from->value;
    from->samples = from->value = 0;
    return true;
}

static bool is_evidence(const struct evidence *evidence, const struct wait_stack *stack)
{
    return stack->value > evidence->threads[stack->thread].value / LEAST_PART;
}

static bool set_apart_in_pool(struct samples *samples, const struct evidence *evidence,
                              const struct wait_stack *first, const struct wait_stack *end)
{
    struct pool pool = {0};
    memset(pool.least, UINT8_MAX, sizeof pool.least);
    for (const struct wait_stack *at = first; at < end; at++) {
        if (!is_evidence(evidence, at))
            continue;
        pool.least[at->call] = (uint32_t)min_u64(pool.least[at->call], at->depth);
        pool.most[at->call] = (uint32_t)max_u64(pool.most[at->call], at->depth);
    }
    for (const struct wait_stack *next = first; first < end; first = next) {
        while (next < end && next->place == first->place)
            next++;
        bool is_idle = is_for_work(evidence, &pool, first, next);
        for (const struct wait_stack *at = first; is_idle && at < next; at++) {
            if (!move_to_idle(samples, at->node))
                return false;
        }
    }
    return true;
}

static bool set_apart(struct samples *samples, const struct evidence *evidence, uint32_t count)
{
    const struct wait_stack *stacks = evidence->stacks;
    for (uint32_t i = 0; i < count; i++)
        evidence->threads[stacks[i].thread].value += stacks[i].value;
    for (uint32_t i = 0; i < count; i++) {
        if (!is_evidence(evidence, &stacks[i]))
            continue;
        evidence->next_plus_one[i] = evidence->threads[stacks[i].thread].first_plus_one;
        evidence->threads[stacks[i].thread].first_plus_one = i + 1;
    }
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && stacks[end].pool == stacks[first].pool)
            end++;
        if (!set_apart_in_pool(samples, evidence, &stacks[first], &stacks[end]))
            return false;
    }
    return true;
}

bool idle_waits_set_apart(struct profile *profile)
{
    struct wait_stacks stacks = {0};
    struct interval interval = profile_interval(profile);
    bool has_memory = wait_stacks_collect(&stacks, profile);
    struct evidence evidence = {profile, stacks.list.at,
                                calloc(profile->samples.nodes.count + 1, sizeof *evidence.threads),
                                calloc(stacks.list.count + 1, sizeof *evidence.next_plus_one),
                                interval.to_unix_ns - interval.from_unix_ns};
    has_memory = has_memory && evidence.threads && evidence.next_plus_one &&
                 set_apart(&profile->samples, &evidence, stacks.list.count);
    free(evidence.next_plus_one);
    free(evidence.threads);
    free(stacks.list.at);
    return has_memory;
}
