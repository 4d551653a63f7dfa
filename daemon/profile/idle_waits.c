#include "profile/idle_waits.h"

#include "core/format/limits.h"
#include "profile/frame_roles.h"
#include "profile/wait_stacks.h"

#include <stdlib.h>

/* An event loop is within so many frames of its thread's start, or waits within so many of where
 * it calls its work. */
#define EVENT_LOOP_DEPTH 5
#define DISPATCH_DEPTH 2
/* A housekeeper spends this part of its process's time in one wait, so near its top. */
#define LEAST_PART_AT_REST 0.9
#define HOUSEKEEPER_DEPTH 2
/* An executor in generated code has so many frames above its loop. */
#define EXECUTOR_DEPTH 3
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

struct process_waits {
    uint64_t longest_ns; /* of one thread */
    bool has_threads;    /* besides the main one */
    bool has_listener;   /* one of those waits in accept or epoll */
};

struct evidence {
    const struct profile *profile;
    const struct wait_stack *stacks;
    struct thread_waits *threads; /* by node */
    struct process_waits *processes;
    uint32_t *next_plus_one; /* by stack */
    uint64_t length_ns;
};

/* Threads that began in the same function: the least and the most depth of each call. */
struct pool {
    uint32_t least[WAIT_CALL_LOCK + 1], most[WAIT_CALL_LOCK + 1];
    bool has_several;
};

/* The waits at one stack, and what else their threads have waited for. */
struct place {
    const struct wait_stack *stack, *end;
    uint32_t threads;
    uint64_t value, all_ns, longest_ns; /* here; anywhere; and the most of one thread */
    uint64_t nested_ns;                 /* in the same call, but deeper */
    bool is_dormant;                    /* and was hardly ever woken */
    bool is_at_rest;                    /* a thread hardly did anything else */
    bool has_outer;                     /* they may be waiting for work elsewhere */
    bool blocks_at_work, dispatches;
};

static bool is_handover(enum wait_call call)
{
    return call == WAIT_CALL_CONDITION || call == WAIT_CALL_SEMAPHORE || call == WAIT_CALL_DEADLINE;
}

static struct process_waits *process_of(const struct evidence *evidence,
                                        const struct wait_stack *stack)
{
    const struct profile *profile = evidence->profile;
    return &evidence->processes[min_u64(profile->samples.nodes.at[stack->thread].process,
                                        profile->processes.count)];
}

static void weigh_other(const struct evidence *evidence, struct place *place,
                        const struct wait_stack *other)
{
    const struct wait_stack *stack = place->stack;
    bool is_deeper = other->depth > stack->depth;
    if (other->place == stack->place || other->call == WAIT_CALL_LOCK ||
        other->call == WAIT_CALL_DEADLINE)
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
        place->blocks_at_work |= is_deeper || stack->is_interpreted;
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
    struct place place = {first, end};
    uint64_t thread_ns = 0;
    for (const struct wait_stack *at = first; at < end; at++) {
        const struct thread_waits *thread = &evidence->threads[at->thread];
        bool is_same_thread = at > first && at->thread == at[-1].thread;
        uint64_t life_ns = min_u64(process_of(evidence, at)->longest_ns, evidence->length_ns);
        thread_ns = (is_same_thread ? thread_ns : 0) + at->value;
        place.value += at->value;
        if (thread_ns >= LEAST_DORMANT_NS &&
            (double)thread_ns >= LEAST_PART_AT_REST * (double)life_ns) {
            place.is_at_rest = true;
            place.is_dormant |= at->value / at->samples >= LEAST_DORMANT_NS;
        }
        if (is_same_thread)
            continue;
        place.threads++;
        place.all_ns += thread->value;
        place.longest_ns = max_u64(place.longest_ns, thread->value);
        for (uint32_t i = thread->first_plus_one; i; i = evidence->next_plus_one[i - 1])
            weigh_other(evidence, &place, &evidence->stacks[i - 1]);
    }
    return place;
}

static double life_of(const struct evidence *evidence, const struct place *place)
{
    return (double)max_u64(min_u64(place->longest_ns, evidence->length_ns), 1);
}

/* The history merges threads of one name, which then outlast the profile. */
static uint64_t count_threads(const struct evidence *evidence, const struct place *place)
{
    return max_u64(place->threads, round_u64((double)place->all_ns / life_of(evidence, place)));
}

/* Whether there were times at which all of its threads waited here, so that none held what they
 * were waiting for. */
static bool has_run_dry(const struct evidence *evidence, const struct place *place)
{
    double threads = (double)count_threads(evidence, place);
    return threads > 1 && place->value > place->all_ns / 2 &&
           (double)(place->value + place->nested_ns) / life_of(evidence, place) >
               threads - MOST_THREADS_AT_WORK;
}

static bool is_event_loop(const struct pool *pool, const struct place *place)
{
    const struct wait_stack *stack = place->stack;
    return (stack->depth <= EVENT_LOOP_DEPTH && !stack->inherited) ||
           (stack->depth <= pool->least[stack->call] &&
            (stack->below_top <= EVENT_LOOP_DEPTH || place->dispatches));
}

/* The most that a node shares with its own thread's stacks at the place; 0 if it is one of them. */
static uint32_t branch_depth(const struct profile *profile, const struct place *place,
                             uint32_t index)
{
    const struct sample_node *nodes = profile->samples.nodes.at;
    uint64_t depth = 0;
    for (const struct wait_stack *at = place->stack; at < place->end; at++) {
        if (at->node == index)
            return 0;
        if (nodes[at->thread].key.address == nodes[nodes[index].thread].key.address)
            depth =
                max_u64(depth, wait_stacks_shared_depth(profile, at, &(struct wait_stack){index}));
    }
    return (uint32_t)depth;
}

/* Most of what else its threads do branches off at their top, so this wait is not within a task. */
static bool is_executor(const struct profile *profile, const struct place *place)
{
    const struct sample_node *nodes = profile->samples.nodes.at;
    const struct wait_stack *stack = place->stack;
    uint64_t at_top_ns = 0, below_ns = 0;
    if (!stack->runtime || place->value <= place->all_ns / 2 ||
        !frame_roles_name_pool(profile->names.list.at[nodes[stack->thread].name].text))
        return false;
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        if (!nodes[i].value ||
            (nodes[i].kind != SAMPLE_KIND_CPU && nodes[i].kind != SAMPLE_KIND_WAIT))
            continue;
        uint32_t shared = branch_depth(profile, place, i);
        if (shared > stack->runtime + EXECUTOR_DEPTH)
            below_ns += nodes[i].value;
        else if (shared > stack->runtime)
            at_top_ns += nodes[i].value;
    }
    return at_top_ns > below_ns;
}

/* A queue of work and a queue for a backend have stacks of the same shape. So a condition below
 * the top needs more than its depth to count. */
static bool is_work_queue(const struct evidence *evidence, const struct pool *pool,
                          const struct place *place)
{
    const struct wait_stack *stack = place->stack;
    if ((!stack->below_top && !stack->runtime) || stack->takes_work ||
        is_executor(evidence->profile, place))
        return true;
    if (stack->call == WAIT_CALL_DEADLINE)
        return false;
    return (place->blocks_at_work && has_run_dry(evidence, place)) ||
           (place->is_dormant && stack->below_top == 1 && place->threads > 1 &&
            stack->depth <= pool->least[stack->call] && pool->most[stack->call] > stack->depth);
}

static bool has_held_lock(const struct profile *profile, const struct wait_stack *stack)
{
    const struct sample_node *nodes = profile->samples.nodes.at, *thread = &nodes[stack->thread];
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        if (nodes[i].holder == i && nodes[i].key.address - 1 == thread->key.address &&
            nodes[i].name == thread->name)
            return true;
    }
    return false;
}

static bool is_housekeeper(const struct evidence *evidence, const struct pool *pool,
                           const struct place *place)
{
    const struct wait_stack *stack = place->stack;
    bool is_timed = stack->call == WAIT_CALL_SLEEP || stack->call == WAIT_CALL_DEADLINE;
    /* One that is often woken by others may be waiting for their results. */
    uint32_t most_depth = is_timed || place->is_dormant ? HOUSEKEEPER_DEPTH : 1;
    return (is_timed || is_handover(stack->call) || stack->call == WAIT_CALL_POLL) &&
           place->is_at_rest && stack->below_top <= most_depth && !pool->has_several &&
           count_threads(evidence, place) == 1 && process_of(evidence, stack)->has_threads &&
           !has_held_lock(evidence->profile, stack);
}

/* A main thread that has left the work to others, and waits for the end. */
static bool has_retired(const struct evidence *evidence, const struct place *place)
{
    const struct wait_stack *stack = place->stack;
    return stack->is_main_thread && place->is_dormant && stack->below_top <= EVENT_LOOP_DEPTH &&
           (stack->call == WAIT_CALL_JOIN || process_of(evidence, stack)->has_listener);
}

static bool is_for_work(const struct evidence *evidence, const struct pool *pool,
                        const struct wait_stack *first, const struct wait_stack *end)
{
    enum wait_call call = first->call;
    if (call == WAIT_CALL_ACCEPT ||
        (first->has_children && (call == WAIT_CALL_POLL || call == WAIT_CALL_SLEEP)))
        return true;
    if (call == WAIT_CALL_LOCK || call == WAIT_CALL_DISK || !first->depth ||
        first->depth >= MAX_DEPTH)
        return false;
    struct place place = weigh(evidence, first, end);
    if (is_housekeeper(evidence, pool, &place) || has_retired(evidence, &place))
        return true;
    return !place.has_outer &&
           (call == WAIT_CALL_EPOLL ? is_event_loop(pool, &place)
                                    : is_handover(call) && is_work_queue(evidence, pool, &place));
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
        pool.has_several |= at->thread != first->thread;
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
        struct process_waits *process = process_of(evidence, &stacks[i]);
        process->longest_ns =
            max_u64(process->longest_ns, evidence->threads[stacks[i].thread].value);
        if (stacks[i].depth && !stacks[i].is_main_thread) {
            process->has_threads = true;
            process->has_listener |=
                stacks[i].call == WAIT_CALL_ACCEPT || stacks[i].call == WAIT_CALL_EPOLL;
        }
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
    struct evidence evidence = {profile,
                                stacks.list.at,
                                calloc(profile->samples.nodes.count + 1, sizeof *evidence.threads),
                                calloc(profile->processes.count + 1, sizeof *evidence.processes),
                                calloc(stacks.list.count + 1, sizeof *evidence.next_plus_one),
                                interval.to_unix_ns - interval.from_unix_ns};
    has_memory = has_memory && evidence.threads && evidence.processes && evidence.next_plus_one &&
                 set_apart(&profile->samples, &evidence, stacks.list.count);
    free(evidence.next_plus_one);
    free(evidence.processes);
    free(evidence.threads);
    free(stacks.list.at);
    return has_memory;
}
