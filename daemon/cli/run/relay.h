/* Stands in for the command towards whoever started us: passes signals on to it, stops when it
 * stops, and ends as it ended. Callers: `run`. */
#pragma once

#include "core/util/base.h"

#include <signal.h>

/* Those that must be blocked from relay_begin on. */
sigset_t relay_signals(void);

void relay_begin(pid_t command);

/* Handles one pending signal, or else a stop of the command. */
void relay_step(void);

/* To be told of every child but the command. */
void relay_note_reaped(pid_t child);

/* Before the command is reaped. */
void relay_end(void);

/* Leaves no core. It returns where the signal cannot end us, as in pid 1. */
void relay_die_of(int number);
