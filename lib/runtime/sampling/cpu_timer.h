/* The fallback where perf events are refused: a CPU timer for each thread, whose signal handler
 * fills the thread's buffer. Callers: own_sampler.c. */
#pragma once

#include "core/sampler/sample_buffer.h"

/* Gives 0 or a negative errno. */
int cpu_timer_open(struct sample_buffer *buffer, uint32_t tid, uint32_t hz);

/* Catches the timers' signal. False if the host has taken it. */
bool cpu_timer_hold_signal(void);
void cpu_timer_release_signal(void);
bool cpu_timer_signal_is_blocked(uint32_t tid);
