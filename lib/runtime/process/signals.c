#include "runtime/process/signals.h"

#include "runtime/process/os.h"

#include <unistd.h>

static struct claim {
    signal_handler *handler; /* the last of ours */
    struct sigaction behind;
    pid_t in_front_for; /* the process in which ours stays in front; a child of vfork is another */
} claims[NSIG];

/* Not straight to libc's, since a sanitizer that comes before us must know of our handlers. */
static int own_sigaction(int signal, const struct sigaction *wanted, struct sigaction *before)
{
    store_relaxed(&os_is_own_call, true);
    program_order();
    int result = sigaction(signal, wanted, before);
    program_order();
    store_relaxed(&os_is_own_call, false);
    return result;
}

/* SA_ONSTACK, because runtimes with small stacks require it of every handler. */
static struct sigaction in_front_of(struct sigaction action, signal_handler *handler)
{
    if (action.sa_handler == SIG_IGN)
        return action;
    if (action.sa_handler == SIG_DFL) {
        action.sa_flags = SA_RESTART | SA_ONSTACK;
        sigfillset(&action.sa_mask);
    }
    action.sa_sigaction = handler;
    action.sa_flags |= SA_SIGINFO;
    return action;
}

bool signals_claim(int signal, signal_handler *handler, enum signal_claim kind)
{
    struct claim *claim = &claims[signal];
    struct sigaction present, meanwhile;
    pid_t was_in_front_for = load_relaxed(&claim->in_front_for),
          in_front_for = kind == CLAIM_IN_FRONT ? getpid() : 0;
    /* From the first claim on, `behind` is the host's to write: it may be changing it right now. */
    if (in_front_for && in_front_for == was_in_front_for)
        return signals_is_ours(signal);
    if (own_sigaction(signal, NULL, &present) != 0)
        return false;
    /* A handler that has got past us to the kernel may have saved ours to call, so it stays. */
    bool stays = present.sa_handler != SIG_DFL &&
                 (present.sa_sigaction == handler || kind == CLAIM_IF_FREE || was_in_front_for);
    if (!stays) {
        claim->behind = present;
        store_release(&claim->handler, handler); /* order(claim): release, so `behind` is there */
    }
    /* order(front): release, or our `behind` could replace the host's. */
    store_release(&claim->in_front_for, in_front_for);
    if (stays)
        return present.sa_sigaction == handler;
    struct sigaction ours = in_front_of(present, handler);
    if (own_sigaction(signal, &ours, &meanwhile) != 0)
        return false;
    if (meanwhile.sa_handler == present.sa_handler)
        return true;
    own_sigaction(signal, &meanwhile, NULL);
    return meanwhile.sa_sigaction == handler;
}

static bool was_claimed(int signal)
{
    return signal > 0 && signal < NSIG && load_acquire(&claims[signal].handler); /* order(claim) */
}

bool signals_is_ours(int signal)
{
    struct sigaction present;
    return was_claimed(signal) && own_sigaction(signal, NULL, &present) == 0 &&
           present.sa_sigaction == claims[signal].handler;
}

void signals_release(int signal)
{
    store_relaxed(&claims[signal].in_front_for, 0);
    if (signals_is_ours(signal))
        own_sigaction(signal, &claims[signal].behind, NULL);
}

const struct sigaction *signals_behind(int signal)
{
    return &claims[signal].behind;
}

int signals_change(sigaction_call *call, int signal, const struct sigaction *wanted,
                   struct sigaction *before)
{
    if (load_relaxed(&os_is_own_call) || !was_claimed(signal))
        return call(signal, wanted, before);
    struct claim *claim = &claims[signal];
    pid_t in_front_for = load_acquire(&claim->in_front_for); /* order(front) */
    struct sigaction behind = claim->behind, ours;
    if (wanted && in_front_for && in_front_for == getpid() &&
        wanted->sa_sigaction != claim->handler) {
        claim->behind = *wanted;
        ours = in_front_of(*wanted, claim->handler);
        wanted = &ours;
    }
    int result = call(signal, wanted, before);
    if (result == 0 && before && before->sa_sigaction == claim->handler)
        *before = behind;
    return result;
}

simple_handler signals_follow_change(int signal, simple_handler before)
{
    if (!was_claimed(signal))
        return before;
    struct claim *claim = &claims[signal];
    struct sigaction present;
    if (before == (struct sigaction){.sa_sigaction = claim->handler}.sa_handler)
        before = claim->behind.sa_handler;
    if (load_relaxed(&claim->in_front_for) && own_sigaction(signal, NULL, &present) == 0)
        signals_change(own_sigaction, signal, &present, NULL);
    return before;
}
