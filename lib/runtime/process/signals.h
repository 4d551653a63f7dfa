/* Our handlers of signals, which the host does not see: when it asks, it is told of the action that
 * it would have without us. Callers: the owners of handlers, and interpose/sigaction.c. */
#pragma once

#include "core/util/base.h"

#include <signal.h>

enum signal_claim {
    CLAIM_IF_FREE,  /* only in the place of the default action, and until the host sets any */
    CLAIM_IN_FRONT, /* in front of whichever action the host has, now and later */
};

typedef void signal_handler(int signal, siginfo_t *information, void *context);

/* Gives whether the handler is in place. In the place of the default action it runs on the
 * alternate stack with every signal blocked, and otherwise with the host's mask and flags. */
bool signals_claim(int signal, signal_handler *handler, enum signal_claim claim);

/* The rest is safe in signal handlers. */

/* Puts the host's action back, unless it has done so itself. */
void signals_release(int signal);
bool signals_is_ours(int signal);

/* The host's action for a signal that has been claimed. */
const struct sigaction *signals_behind(int signal);

/* Does the host's call of sigaction, through libc's. */
typedef int sigaction_call(int signal, const struct sigaction *wanted, struct sigaction *before);
int signals_change(sigaction_call *call, int signal, const struct sigaction *wanted,
                   struct sigaction *before);

/* After the host's call of libc's `signal`, which gave `before`. Gives what the host is told. */
typedef void (*simple_handler)(int signal);
simple_handler signals_follow_change(int signal, simple_handler before);
