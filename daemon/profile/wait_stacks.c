#include "profile/wait_stacks.h"

#include "core/format/limits.h"

#include <stdlib.h>

/* The loop of a process that forks the others is within so many frames of its start. */
#define PARENT_DEPTH 5

/* The outermost is at `first`. */
struct frames {
    const struct sample_node *at[MAX_DEPTH];
    uint32_t first;
};

static void read_frames(struct frames *frames, const struct profile *profile, uint32_t index)
{
    const struct sample_node *nodes = profile->samples.nodes.at;
    frames->first = MAX_DEPTH;
    for (const struct sample_node *at = &nodes[index];
         at->type >= SAMPLE_NODE_FRAME && frames->first; at = &nodes[at->parent])
        frames->at[--frames->first] = at;
}

static bool is_own(const struct profile *profile, const struct sample_node *frame)
{
    const char *module = profile->names.list.at[frame->detail].text;
    return strncmp(module, "libc.so", strlen("libc.so")) != 0 && !strstr(module, "libpthread") &&
           !strstr(module, "libstdc++") && !strstr(module, "libringprof");
}

static enum wait_call call_of(const char *function)
{
    static const struct {
        const char *part;
        enum wait_call call;
    } parts[] = {{"lock_wait", WAIT_CALL_LOCK},
                 {"mutex", WAIT_CALL_LOCK},
                 {"rwlock", WAIT_CALL_LOCK},
                 {"cond_timedwait", WAIT_CALL_LOCK},
                 {"cond_clockwait", WAIT_CALL_LOCK},
                 {"accept", WAIT_CALL_ACCEPT},
                 {"sigwait", WAIT_CALL_ACCEPT},
                 {"sigtimedwait", WAIT_CALL_ACCEPT},
                 {"sigsuspend", WAIT_CALL_ACCEPT},
                 {"sem_wait", WAIT_CALL_SEMAPHORE},
                 {"pthread_cond_", WAIT_CALL_CONDITION},
                 {"epoll_", WAIT_CALL_EPOLL},
                 {"poll", WAIT_CALL_POLL},
                 {"select", WAIT_CALL_POLL},
                 {"pread", WAIT_CALL_DISK},
                 {"pwrite", WAIT_CALL_DISK},
                 {"fsync", WAIT_CALL_DISK},
                 {"fdatasync", WAIT_CALL_DISK},
                 {"sleep", WAIT_CALL_SLEEP}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(function, parts[i].part))
            return parts[i].call;
    }
    return WAIT_CALL_OTHER;
}

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return (hash ^ hash >> 29 ^ number) * UINT64_C(0x9e3779b97f4a7c15);
}

static struct wait_stack describe(const struct profile *profile, uint32_t index, uint32_t inherited)
{
    const struct sample_node *node = &profile->samples.nodes.at[index], *caller = NULL;
    struct wait_stack stack = {index, node->thread, .inherited = inherited, .value = node->value,
                               .samples = node->samples};
    struct frames frames;
    read_frames(&frames, profile, index);
    for (uint32_t i = frames.first; i < MAX_DEPTH; i++) {
        const struct sample_node *frame = frames.at[i];
        stack.place = mix(mix(stack.place, frame->name), frame->detail);
        if (!is_own(profile, frame)) {
            stack.call = (enum wait_call)max_u64(stack.call,
                                                 call_of(profile->names.list.at[frame->name].text));
            continue;
        }
        caller = frame;
        stack.call = WAIT_CALL_OTHER;
        stack.is_main_thread |= i == frames.first;
        stack.pool = stack.depth <= inherited ? stack.place : stack.pool;
        stack.depth += frame->type == SAMPLE_NODE_CUT ? MAX_DEPTH : 1;
        for (uint32_t outer = frames.first; outer < i && !stack.is_recursive; outer++)
            stack.is_recursive = frames.at[outer]->name == frame->name;
    }
    /* With inlining, one function may wait for work in one place and within it in another. */
    stack.place = mix(stack.place, caller ? caller->key.address : 0);
    return stack;
}

/* A handler that has interrupted the one's wait counts as shared too. */
uint32_t wait_stacks_shared_depth(const struct profile *profile, const struct wait_stack *a,
                                  const struct wait_stack *b)
{
    struct frames one, other;
    uint32_t depth = 0, i, j;
    read_frames(&one, profile, a->node);
    read_frames(&other, profile, b->node);
    for (i = one.first, j = other.first;
         i < MAX_DEPTH && j < MAX_DEPTH && one.at[i]->name == other.at[j]->name; i++, j++)
        depth += is_own(profile, one.at[i]);
    return depth + (i == MAX_DEPTH && j < MAX_DEPTH);
}

static int compare_stacks(const void *first, const void *second)
{
    const struct wait_stack *a = first, *b = second;
    int order = compare_u64(a->pool, b->pool);
    order = order ? order : compare_u64(a->place, b->place);
    return order ? order : compare_u64(a->thread, b->thread);
}

static void sort(struct wait_stacks *stacks)
{
    if (stacks->list.count)
        qsort(stacks->list.at, stacks->list.count, sizeof *stacks->list.at, compare_stacks);
}

/* Among the main threads of one program, the parent of the others is the one that mostly waits
 * further out than any of them does. NULL if there is none. */
static struct wait_stack *find_parent(struct wait_stack *first, const struct wait_stack *end)
{
    struct wait_stack *outermost = first, *usual = NULL;
    for (struct wait_stack *at = first; at < end; at++)
        outermost = at->depth < outermost->depth ? at : outermost;
    for (struct wait_stack *at = first; at < end; at++) {
        if (at->thread == outermost->thread && (!usual || at->value > usual->value))
            usual = at;
    }
    for (const struct wait_stack *at = first; usual && at < end; at++) {
        if (at->thread != usual->thread && at->depth <= usual->depth)
            return NULL;
    }
    return usual && usual->is_main_thread && usual->depth <= PARENT_DEPTH ? usual : NULL;
}

/* A forked child begins where its stack leaves its parent's. */
static void find_starts(const struct profile *profile, struct wait_stack *first,
                        const struct wait_stack *end)
{
    struct wait_stack *parent = find_parent(first, end);
    for (struct wait_stack *at = first; parent && at < end; at++) {
        if (at->thread == parent->thread)
            continue;
        *at = describe(profile, at->node, wait_stacks_shared_depth(profile, parent, at));
        parent->has_children |= at->inherited >= parent->depth;
    }
}

bool wait_stacks_collect(struct wait_stacks *stacks, const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        if (node->kind != SAMPLE_KIND_WAIT || !node->samples || node->scope || node->holder)
            continue;
        struct wait_stack stack = describe(profile, i, 0);
        if (!array_push(&stacks->list, stack))
            return false;
    }
    sort(stacks);
    struct wait_stack *all = stacks->list.at;
    for (uint32_t first = 0, end = 0; first < stacks->list.count; first = end) {
        while (end < stacks->list.count && all[end].pool == all[first].pool)
            end++;
        find_starts(profile, &all[first], &all[end]);
    }
    sort(stacks);
    return true;
}
