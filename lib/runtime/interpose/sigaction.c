/* Rust and Go set their handlers of faults by what they find, and Python cannot put back a handler
 * that is not its own. So the host is not told of ours. */
#include "runtime/interpose/interpose.h"
#include "runtime/process/signals.h"

typedef void (*simple_handler)(int signal);

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
extern sigaction_call __sigaction __attribute__((weak));
simple_handler bsd_signal(int number, simple_handler handler);

NEXT(sigaction, __sigaction)
NEXT(signal, bsd_signal)

INTERPOSED int sigaction(int number, const struct sigaction *wanted, struct sigaction *before)
{
    return signals_change(next_sigaction(), number, wanted, before);
}

static simple_handler change_simply(int number, simple_handler handler, unsigned flags)
{
    struct sigaction wanted = {.sa_handler = handler, .sa_flags = (int)flags}, before;
    return sigaction(number, &wanted, &before) == 0 ? before.sa_handler : SIG_ERR;
}

INTERPOSED simple_handler signal(int number, simple_handler handler)
{
    return signals_was_claimed(number) && handler != SIG_ERR
               ? change_simply(number, handler, SA_RESTART)
               : next_signal()(number, handler);
}

#ifdef __GLIBC__
/* What `signal` stands for in strict ISO C. */
INTERPOSED simple_handler __sysv_signal(int number, simple_handler handler)
{
    return handler == SIG_ERR ? signal(number, handler)
                              : change_simply(number, handler, SA_RESETHAND | SA_NODEFER);
}
#endif
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
