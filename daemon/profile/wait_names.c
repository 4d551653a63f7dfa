#include "profile/wait_names.h"

#include <fnmatch.h>

/* Rust's locks are a bare word, so only their functions tell them apart. */
static const struct {
    const char *pattern;
    enum wait_kind kind;
} of_rust[] = {{"*std::sys*Mutex*::lock_contended*", WAIT_MUTEX},
               {"*std::sys*RwLock*::*_contended*", WAIT_RWLOCK},
               {"*std::sys*Condvar*::wait*", WAIT_CONDITION}};

/* Of the last stack, from its innermost frame outwards; empty past its end. */
static const char *function_at(const struct profile *profile, uint32_t depth)
{
    const struct stacks *stacks = &profile->stacks;
    return depth < stacks->list.at[stacks->list.count - 1].count
               ? profile->names.list.at[stacks->frames.at[stacks->frames.count - 1 - depth].name]
                     .text
               : "";
}

/* A function that only wraps the system call may come between. */
static enum wait_kind kind_in_rust(const struct profile *profile)
{
    for (size_t i = 0; i < COUNT_OF(of_rust); i++) {
        if (fnmatch(of_rust[i].pattern, function_at(profile, 1), 0) == 0 ||
            fnmatch(of_rust[i].pattern, function_at(profile, 2), 0) == 0)
            return of_rust[i].kind;
    }
    return WAIT_OTHER;
}

void wait_names_review(struct profile *profile)
{
    struct stack_entry *stack = &profile->stacks.list.at[profile->stacks.list.count - 1];
    /* Older releases of glibc pause for ever when the kernel has refused a mutex. */
    if (strcmp(stack->call, "pause") == 0 && strstr(function_at(profile, 0), "pause") &&
        strcmp(function_at(profile, 1), "__pthread_mutex_lock_full") == 0) {
        stack->is.wait = WAIT_MUTEX;
        stack->is.flags |= STACK_REFUSED;
    }
    /* libc does not wait through this function, so the object has only looked like one of its. */
    if (strcmp(stack->call, "futex") == 0 && strcmp(function_at(profile, 0), "syscall") == 0 &&
        !stack->is.holder_tid) {
        stack->is.wait = kind_in_rust(profile);
        stack->is.flags &= ~(uint64_t)STACK_REFUSED;
    }
}
