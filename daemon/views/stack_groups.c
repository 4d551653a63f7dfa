#include "views/stack_groups.h"

#include "views/now_threads.h"

static int compare_ids(const void *first, const void *second)
{
    const struct stack_entry *a = ((const struct looked_thread *)first)->stack,
                             *b = ((const struct looked_thread *)second)->stack;
    int order = compare_u64(a->process, b->process);
    return order ? order : compare_u64(a->is.tid, b->is.tid);
}

const struct looked_thread *stack_groups_find(const struct stack_groups *groups, uint32_t process,
                                              uint64_t tid)
{
    struct looked_thread wanted = {.stack =
                                       &(struct stack_entry){.is.tid = tid, .process = process}};
    return groups->threads.count ? bsearch(&wanted, groups->threads.at, groups->threads.count,
                                           sizeof wanted, compare_ids)
                                 : NULL;
}

static void join_scopes(struct stack_groups *groups, const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct thread *thread = &profile->threads.at[i];
        struct looked_thread *looked =
            (struct looked_thread *)stack_groups_find(groups, thread->process, thread->is.tid);
        if (!looked || thread->is.kind != THREAD_LIVE)
            continue;
        looked->thread = thread;
        uint64_t stuck_ns = now_stuck_ns(profile, thread);
        if (stuck_ns) {
            looked->is_stuck = true;
            looked->call_ns = stuck_ns - 1;
        }
    }
}

static void join_holders(struct stack_groups *groups)
{
    struct looked_thread *all = groups->threads.at;
    for (uint32_t i = 0; i < groups->threads.count; i++) {
        const struct stack_entry *stack = all[i].stack;
        const struct looked_thread *holder =
            stack_groups_find(groups, stack->process, stack->is.holder_tid);
        all[i].holder = holder && stack->is.flags & STACK_STUCK ? (uint32_t)(holder - all) : NONE;
        if (all[i].holder != NONE && stack->is.wait == WAIT_MUTEX) {
            all[all[i].holder].waiters++;
            all[all[i].holder].last_waiter = i;
        }
    }
}

static bool add_deadlock(struct stack_groups *groups, uint32_t first)
{
    struct looked_thread *all = groups->threads.at;
    if (!array_push(&groups->deadlocks, first))
        return false;
    for (uint32_t at = first; at != NONE && !all[at].deadlock; at = all[at].holder)
        all[at].deadlock = groups->deadlocks.count;
    return true;
}

/* Each thread waits for one other at most, so a walk from any ends or runs into a ring. */
static bool find_rings(struct stack_groups *groups)
{
    struct looked_thread *all = groups->threads.at;
    for (uint32_t i = 0, at; i < groups->threads.count; i++) {
        for (at = i; at != NONE && !all[at].rank; at = all[at].holder)
            all[at].rank = i + 1;
        if (at != NONE && all[at].rank == i + 1 && !add_deadlock(groups, at))
            return false;
    }
    return true;
}

/* The kernel has found these rings, but does not tell their last link. They are followed backwards
 * for as long as there is only one way. */
static bool find_refused_rings(struct stack_groups *groups)
{
    const struct looked_thread *all = groups->threads.at;
    for (uint32_t i = 0; i < groups->threads.count; i++) {
        if (!(all[i].stack->is.flags & STACK_REFUSED) || all[i].holder != NONE)
            continue;
        uint32_t first = i;
        while (all[first].waiters == 1)
            first = all[first].last_waiter;
        if (!add_deadlock(groups, first))
            return false;
    }
    return true;
}

uint32_t stack_groups_next(const struct stack_groups *groups, uint32_t index)
{
    const struct looked_thread *at = &groups->threads.at[index];
    return at->holder == groups->deadlocks.at[at->deadlock - 1] ? NONE : at->holder;
}

static int compare_urgency(const void *first, const void *second, void *threads)
{
    const struct looked_thread *a = (struct looked_thread *)threads + *(const uint32_t *)first,
                               *b = (struct looked_thread *)threads + *(const uint32_t *)second;
    const struct item_stack *x = &a->stack->is, *y = &b->stack->is;
    int order = compare_u64(a->deadlock - 1U, b->deadlock - 1U);
    order = order ? order : compare_u64(b->is_stuck, a->is_stuck);
    order = order
                ? order
                : compare_u64(max_u64(b->call_ns, y->waited_ns), max_u64(a->call_ns, x->waited_ns));
    order = order ? order : compare_u64(!x->wait, !y->wait);
    order = order ? order : compare_u64(x->last_ran_ns, y->last_ran_ns);
    return order ? order : compare_ids(a, b);
}

static int compare_stacks(const struct looked_thread *a, const struct looked_thread *b)
{
    const struct stack_entry *x = a->stack, *y = b->stack;
    int order = compare_u64(x->count, y->count);
    order = order ? order : compare_u64(x->is.wait, y->is.wait);
    order = order ? order : compare_u64(x->is.holder_tid, y->is.holder_tid);
    order =
        order ? order : compare_u64(x->is.flags & STACK_FORBIDDEN, y->is.flags & STACK_FORBIDDEN);
    order = order ? order : strcmp(x->call, y->call);
    for (uint32_t i = 0; i < x->count && !order; i++)
        order = memcmp(&a->profile->stacks.frames.at[x->first + i].key,
                       &a->profile->stacks.frames.at[y->first + i].key, sizeof(struct sample_key));
    return order;
}

static int compare_likeness(const void *first, const void *second, void *threads)
{
    const struct looked_thread *a = (struct looked_thread *)threads + *(const uint32_t *)first,
                               *b = (struct looked_thread *)threads + *(const uint32_t *)second;
    int order = compare_u64(a->group, b->group);
    order = order ? order : compare_stacks(a, b);
    return order ? order : compare_u64(a->rank, b->rank);
}

int stack_groups_make(struct stack_groups *groups, const struct profile *profile)
{
    *groups = (struct stack_groups){{0}};
    for (uint32_t i = 0; i < profile->stacks.list.count; i++) {
        const struct stack_entry *stack = &profile->stacks.list.at[i];
        bool is_on_lock = stack->is.wait == WAIT_MUTEX || stack->is.wait == WAIT_RWLOCK;
        if (stack->is.role == STACK_NOW &&
            !array_push(&groups->threads,
                        ((struct looked_thread){profile, stack, .is_stuck = is_on_lock})))
            return -ENOMEM;
    }
    struct looked_thread *all = groups->threads.at;
    uint32_t count = groups->threads.count,
             *order = groups->order = calloc(count + 1, sizeof *order);
    if (!order || !count)
        return order ? 0 : -ENOMEM;
    qsort(all, count, sizeof *all, compare_ids);
    join_scopes(groups, profile);
    join_holders(groups);
    if (!find_rings(groups) || !find_refused_rings(groups))
        return -ENOMEM;
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_urgency, all);
    for (uint32_t i = 0; i < count; i++)
        all[order[i]].rank = i;
    qsort_r(order, count, sizeof *order, compare_likeness, all);
    for (uint32_t i = 0; i < count; i++)
        all[order[i]].group = i && !compare_stacks(&all[order[i - 1]], &all[order[i]])
                                  ? all[order[i - 1]].group
                                  : all[order[i]].rank;
    qsort_r(order, count, sizeof *order, compare_likeness, all);
    return 0;
}

void stack_groups_free(struct stack_groups *groups)
{
    free(groups->threads.at);
    free(groups->order);
    free(groups->deadlocks.at);
}
