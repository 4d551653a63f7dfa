/* Catches the dump signal, unless the host has taken it. Callers: the collector and the life
 * cycle. */
#pragma once

#include "core/format/process_info.h"

/* Gives the last signal back and catches this one; 0 for none. Call it again now and then,
 * since the host may have taken the signal and given it back. */
void dump_signal_arm(int signal);

/* Whether the handler is still ours. */
enum signal_state dump_signal_state(void);

/* Whether the signal has come since the last call. */
bool dump_signal_take(void);
