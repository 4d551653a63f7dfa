/* The sampler hears of a new thread at once. Where we may need to send it a signal, it takes an
 * alternate stack before all else. */
#include "runtime/api/lifecycle.h"
#include "runtime/interpose/interpose.h"
#include "runtime/process/os.h"
#include "runtime/process/session.h"
#include "runtime/process/signal_stack.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
extern __typeof__(pthread_create) __pthread_create __attribute__((weak));

#ifdef HAS_STATIC_PTHREAD_CREATE
#include <threads.h>
/* This is what brings that function into a static program. */
__attribute__((used)) static __typeof__(thrd_create) *const its_caller = thrd_create;
#endif

NEXT(pthread_create, __pthread_create)

/* The last call leaves no frame of ours on the thread's stack. */
static void *start(void *reserved)
{
    struct signal_stack *stack = reserved;
    void *(*run)(void *) = stack->run, *argument = stack->argument;
    signal_stack_take(stack);
    lifecycle_begin_thread();
    session_note_thread();
    return run(argument);
}

INTERPOSED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*run)(void *), void *argument)
{
    __typeof__(pthread_create) *next = next_pthread_create();
    if (!next)
        return EAGAIN;
    struct signal_stack *stack = os_is_own_call ? NULL : signal_stack_reserve();
    if (stack) {
        stack->run = run;
        stack->argument = argument;
    }
    int error = next(thread, attributes, stack ? start : run, stack ? stack : argument);
    if (error && stack)
        signal_stack_return(stack);
    else if (!error && !stack && !os_is_own_call)
        session_note_thread();
    return error;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
