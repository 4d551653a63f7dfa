#include "runtime/collector/dump_signal.h"

#include "runtime/process/session.h"

#include <signal.h>

static int chosen;
static uint32_t pending;

static void on_signal(int signal)
{
    (void)signal;
    struct session *session = session_pin();
    if (!session)
        return;
    store_relaxed(&pending, 1); /* the bell releases it */
    session_ring(session);
    session_unpin(session);
}

static bool has_handler(int signal, void (*handler)(int))
{
    struct sigaction action;
    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == handler;
}

enum signal_state dump_signal_state(void)
{
    return !chosen ? SIGNAL_NONE : has_handler(chosen, on_signal) ? SIGNAL_ARMED : SIGNAL_TAKEN;
}

void dump_signal_arm(int signal)
{
    if (signal == chosen)
        return;
    if (dump_signal_state() == SIGNAL_ARMED)
        sigaction(chosen, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    chosen = signal;
    /* SA_ONSTACK, because runtimes with small stacks require it of every handler. */
    if (signal && has_handler(signal, SIG_DFL))
        sigaction(signal,
                  &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK},
                  NULL);
}

bool dump_signal_take(void)
{
    return load_relaxed(&pending) && __atomic_exchange_n(&pending, 0, __ATOMIC_RELAXED);
}
