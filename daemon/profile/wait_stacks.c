#include "profile/wait_stacks.h"

#include "core/format/limits.h"
#include "profile/frame_roles.h"

#include <ctype.h>
#include <stdlib.h>

/* The loop of a process that forks the others is within so many frames of its start. */
#define PARENT_DEPTH 5
/* So many frames of generated code count as one, since no names tell which of them only start the
 * thread or wrap the wait. */
#define GENERATED_PER_FRAME 3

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

static bool is_generated(const struct profile *profile, const struct sample_node *frame)
{
    return strcmp(profile->names.list.at[frame->detail].text, MODULE_ANONYMOUS) == 0;
}

static struct frame_role role_of(const struct profile *profile, const struct sample_node *frame)
{
    return frame_role_of(frame->has_symbol ? profile->names.list.at[frame->name].text : "");
}

static enum wait_call call_of(const char *function)
{
    static const struct {
        const char *part;
        enum wait_call call;
    } parts[] = {{"lock_wait", WAIT_CALL_LOCK},
                 {"mutex", WAIT_CALL_LOCK},
                 {"rwlock", WAIT_CALL_LOCK},
                 {"cond_timedwait", WAIT_CALL_DEADLINE},
                 {"cond_clockwait", WAIT_CALL_DEADLINE},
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
                 {"join", WAIT_CALL_JOIN},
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

/* Threads whose names differ only in their numbers belong together. */
static uint64_t mix_thread_name(uint64_t hash, const struct profile *profile, uint32_t thread)
{
    for (const char *at = profile->names.list.at[profile->samples.nodes.at[thread].name].text; *at;
         at++)
        hash = isdigit((unsigned char)*at) ? hash : mix(hash, (unsigned char)*at);
    return hash;
}

/* Where the frames that start the thread end: those that libc calls, and those named so. */
static uint32_t find_top(const struct profile *profile, const struct frames *frames)
{
    uint32_t top = frames->first;
    for (uint32_t i = top; i < MAX_DEPTH; i++) {
        if (!is_own(profile, frames->at[i]))
            continue;
        if (i > frames->first && is_own(profile, frames->at[i - 1]) &&
            !role_of(profile, frames->at[i]).starts_thread)
            break;
        top = i + 1;
    }
    return top;
}

/* Where the frames of libc and the wrappers around them begin. */
static uint32_t find_call(const struct profile *profile, const struct frames *frames, uint32_t top,
                          enum wait_call *call)
{
    uint32_t end = MAX_DEPTH;
    for (; end > top && !is_own(profile, frames->at[end - 1]); end--)
        *call = (enum wait_call)max_u64(
            *call, call_of(profile->names.list.at[frames->at[end - 1]->name].text));
    for (; end > top; end--) {
        struct frame_role role = role_of(profile, frames->at[end - 1]);
        if (role.locks)
            *call = WAIT_CALL_LOCK;
        if (!role.wraps_wait)
            break;
        if (role.sleeps && (*call == WAIT_CALL_DEADLINE || *call == WAIT_CALL_POLL))
            *call = WAIT_CALL_SLEEP;
    }
    return end;
}

static struct wait_stack describe(const struct profile *profile, uint32_t index, uint32_t inherited)
{
    const struct sample_node *node = &profile->samples.nodes.at[index];
    struct wait_stack stack = {index, node->thread, .inherited = inherited, .value = node->value,
                               .samples = node->samples};
    struct frames frames;
    read_frames(&frames, profile, index);
    uint32_t top = find_top(profile, &frames), end = find_call(profile, &frames, top, &stack.call);
    uint32_t generated = 0;
    uint64_t address = 0;
    bool has_start = false;
    for (uint32_t i = frames.first; i < end; i++) {
        const struct sample_node *frame = frames.at[i];
        bool is_new_code = is_generated(profile, frame);
        /* Generated code moves whenever it is compiled. */
        stack.place = mix(mix(stack.place, is_new_code ? 0 : frame->name), frame->detail);
        if (!is_own(profile, frame))
            continue;
        address = is_new_code ? 0 : frame->key.address;
        has_start |= i > frames.first && !is_own(profile, frames.at[i - 1]);
        stack.is_main_thread |= i == frames.first;
        bool begins_child = inherited && stack.depth < inherited + PARENT_DEPTH &&
                            role_of(profile, frame).starts_thread;
        if (stack.is_main_thread ? stack.depth <= inherited || begins_child : i < top)
            stack.pool = stack.place;
        stack.takes_work |= i == top && role_of(profile, frame).takes_work;
        if (is_new_code && !generated++) {
            stack.runtime = stack.depth;
            stack.below_top = 0;
        } else if (is_new_code) {
            stack.below_top += generated % GENERATED_PER_FRAME == 0;
        } else {
            stack.below_top += inherited ? stack.depth >= inherited : i >= top;
        }
        stack.depth += frame->type == SAMPLE_NODE_CUT ? MAX_DEPTH : 1;
        stack.is_interpreted |= is_new_code;
        for (uint32_t outer = frames.first; outer < i && !stack.is_interpreted; outer++)
            stack.is_interpreted = frames.at[outer]->name == frame->name;
    }
    /* Unwinding may end early without knowing it. */
    stack.depth += stack.depth && !has_start ? MAX_DEPTH : 0;
    if (!stack.is_main_thread)
        stack.pool = mix_thread_name(stack.pool, profile, stack.thread);
    /* With inlining, one function may wait for work in one place and within it in another. */
    stack.place = mix(mix(stack.place, address), stack.call);
    return stack;
}

static bool is_same(const struct profile *profile, const struct sample_node *a,
                    const struct sample_node *b)
{
    return a->name == b->name && (!is_generated(profile, a) || a->key.address == b->key.address);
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
         i < MAX_DEPTH && j < MAX_DEPTH && is_same(profile, one.at[i], other.at[j]); i++, j++)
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
        parent->has_children |= at->inherited + 1 >= parent->depth;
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
