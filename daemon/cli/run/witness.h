/* A second process in our process group, which nobody has a reason to address alone. A signal does
 * not say whether it was sent to a group, but one that the witness got too was. Callers: relay.c.
 */
#pragma once

#include "core/util/base.h"

#include <signal.h>

/* Call it with the signals blocked. Gives its pid, or -1. */
pid_t witness_start(pid_t command);

/* Whether it got that signal from the same sender. If it cannot say, only the kernel's signals are
 * taken for a group's, as those of a terminal are. */
bool witness_got(const siginfo_t *signal);

/* While we are stopped, it continues us if somebody continues or kills the command alone. */
void witness_watch(bool is_on);

/* With `is_reaped`, its pid may already be another's. */
void witness_end(bool is_reaped);
