/* Rust and Go set their handlers of faults by what they find, and Python cannot put back a handler
 * that is not its own. So the host is not told of ours. */
#include "runtime/interpose/interpose.h"
#include "runtime/process/signals.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
extern sigaction_call __sigaction __attribute__((weak));
simple_handler bsd_signal(int number, simple_handler handler);

NEXT(sigaction, __sigaction)
NEXT(signal, bsd_signal)

INTERPOSED int sigaction(int number, const struct sigaction *wanted, struct sigaction *before)
{
    return signals_change(next_sigaction(), number, wanted, before);
}

/* Only libc knows the flags, since it remembers calls of siginterrupt. */
INTERPOSED simple_handler signal(int number, simple_handler handler)
{
    simple_handler before = next_signal()(number, handler);
    return before == SIG_ERR ? before : signals_follow_change(number, before);
}

#ifdef __GLIBC__
/* What `signal` stands for in strict ISO C. */
INTERPOSED simple_handler __sysv_signal(int number, simple_handler handler)
{
    struct sigaction wanted = {.sa_handler = handler, .sa_flags = (int)(SA_RESETHAND | SA_NODEFER)},
                     before;
    if (handler == SIG_ERR)
        return signal(number, handler);
    return sigaction(number, &wanted, &before) == 0 ? before.sa_handler : SIG_ERR;
}
#endif
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
