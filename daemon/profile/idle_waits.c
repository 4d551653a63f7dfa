#include "profile/idle_waits.h"

#include "core/format/limits.h"

#include <stdlib.h>

/* A loop that takes work is near the top of its thread: within so many frames of the program's. */
#define POOL_DEPTH 2
#define EVENT_LOOP_DEPTH 5
/* A wait with less than this part of its thread's is no evidence. */
#define LEAST_PART 100

/* What a wait is for, as far as its function in libc tells. */
enum purpose { FOR_ANYTHING, FOR_CONDITION, FOR_EVENTS, FOR_WORK, FOR_LOCK };

struct wait {
    uint32_t node, thread, depth, purpose;
    uint64_t stack; /* a hash of its functions */
};

/* Of the waits of one thread: the least depth of one that may be for work, and the most of any. */
struct depths {
    uint64_t value;
    uint32_t least, most;
};

static enum purpose purpose_of(const char *function)
{
    static const struct {
        const char *part;
        enum purpose purpose;
    } parts[] = {{"lock_wait", FOR_LOCK},    {"mutex", FOR_LOCK},
                 {"accept", FOR_WORK},       {"sigwait", FOR_WORK},
                 {"sigtimedwait", FOR_WORK}, {"sigsuspend", FOR_WORK},
                 {"epoll_", FOR_EVENTS},     {"pthread_cond_", FOR_CONDITION},
                 {"sem_wait", FOR_CONDITION}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(function, parts[i].part))
            return parts[i].purpose;
    }
    return FOR_ANYTHING;
}

static bool is_runtime(const char *module)
{
    return strncmp(module, "libc.so", strlen("libc.so")) == 0 || strstr(module, "libpthread") ||
           strstr(module, "libstdc++") || strstr(module, "libringprof");
}

/* The depth of a stack that is cut short is not known. */
static struct wait describe(const struct profile *profile, uint32_t index)
{
    const struct sample_node *nodes = profile->samples.nodes.at;
    const struct name_entry *names = profile->names.list.at;
    struct wait wait = {index, nodes[index].thread};
    for (const struct sample_node *at = &nodes[index]; at->type >= SAMPLE_NODE_FRAME;
         at = &nodes[at->parent]) {
        bool is_own = !is_runtime(names[at->detail].text);
        if (!is_own && !wait.depth)
            wait.purpose = (uint32_t)max_u64(wait.purpose, purpose_of(names[at->name].text));
        wait.depth += at->type == SAMPLE_NODE_CUT ? MAX_DEPTH : is_own;
        wait.stack = (wait.stack ^ wait.stack >> 29 ^ at->name) * UINT64_C(0x9e3779b97f4a7c15);
    }
    wait.purpose = wait.purpose == FOR_LOCK ? FOR_ANYTHING : wait.purpose;
    return wait;
}

static int compare_waits(const void *first, const void *second)
{
    const struct wait *a = first, *b = second;
    int order = compare_u64(a->stack, b->stack);
    return order ? order : compare_u64(a->thread, b->thread);
}

/* For the waits at one stack. A thread that waits for work further out is at work here. */
static bool is_for_work(const struct wait *first, const struct wait *end,
                        const struct depths *depths)
{
    bool has_deeper = false;
    if (first->purpose == FOR_ANYTHING || first->purpose == FOR_WORK)
        return first->purpose == FOR_WORK;
    for (const struct wait *wait = first; wait < end; wait++) {
        if (depths[wait->thread].least && depths[wait->thread].least < wait->depth)
            return false;
        has_deeper |= depths[wait->thread].most > wait->depth;
    }
    if (first->purpose == FOR_CONDITION)
        return first->depth <= POOL_DEPTH && first->thread != end[-1].thread;
    return first->depth <= EVENT_LOOP_DEPTH || (has_deeper && first->depth < MAX_DEPTH);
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

bool idle_waits_set_apart(struct profile *profile)
{
    struct samples *samples = &profile->samples;
    ARRAY(struct wait) waits = {0};
    struct depths *depths = calloc(samples->nodes.count + 1, sizeof *depths);
    bool has_memory = depths;
    for (uint32_t i = 0; has_memory && i < samples->nodes.count; i++) {
        const struct sample_node *node = &samples->nodes.at[i];
        if (node->kind != SAMPLE_KIND_WAIT || !node->samples || node->scope || node->holder)
            continue;
        struct wait wait = describe(profile, i);
        depths[node->thread].value += node->value;
        has_memory = array_push(&waits, wait);
    }
    for (uint32_t i = 0; has_memory && i < waits.count; i++) {
        const struct wait *wait = &waits.at[i];
        struct depths *of = &depths[wait->thread];
        if (samples->nodes.at[wait->node].value < of->value / LEAST_PART)
            continue;
        of->most = (uint32_t)max_u64(of->most, wait->depth);
        if (wait->purpose && (!of->least || wait->depth < of->least))
            of->least = wait->depth;
    }
    if (waits.count)
        qsort(waits.at, waits.count, sizeof *waits.at, compare_waits);
    for (uint32_t first = 0, end = 0; has_memory && first < waits.count; first = end) {
        while (end < waits.count && waits.at[end].stack == waits.at[first].stack)
            end++;
        bool is_idle = is_for_work(&waits.at[first], &waits.at[end], depths);
        for (uint32_t i = first; is_idle && has_memory && i < end; i++)
            has_memory = move_to_idle(samples, waits.at[i].node);
    }
    free(waits.at);
    free(depths);
    return has_memory;
}
