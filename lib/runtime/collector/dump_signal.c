#include "runtime/collector/dump_signal.h"

#include "runtime/process/session.h"
#include "runtime/process/signals.h"

static int chosen;
static uint32_t pending;

static void on_signal(int signal, siginfo_t *information, void *context)
{
    (void)signal, (void)information, (void)context;
    if (session_is_running(session_get()))
        store_relaxed(&pending, 1); /* the bell releases it */
    session_ring_if_running();
}

enum signal_state dump_signal_state(void)
{
    return !chosen ? SIGNAL_NONE : signals_is_ours(chosen) ? SIGNAL_ARMED : SIGNAL_TAKEN;
}

void dump_signal_arm(int signal)
{
    if (chosen && signal != chosen)
        signals_release(chosen);
    chosen = signal;
    if (signal)
        signals_claim(signal, on_signal, CLAIM_IF_FREE);
}

bool dump_signal_take(void)
{
    return load_relaxed(&pending) && __atomic_exchange_n(&pending, 0, __ATOMIC_RELAXED);
}
