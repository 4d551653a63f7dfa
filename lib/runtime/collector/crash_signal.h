/* The handler of the signals of a crash. It has the collector note the thread's stack, and then
 * lets the signal take the course that it would have taken. Callers: the collector, and the life
 * cycle. */
#pragma once

#include "core/unwind/registers.h"

/* Puts the handler in front of the host's, or takes it away. Call it again now and then, since the
 * host may have replaced it. */
void crash_signal_arm(bool is_wanted);

struct crash {
    uint32_t signal, tid;
    uint64_t address;
    struct registers registers;
};

/* NULL unless a thread is waiting in the handler. It goes on at crash_signal_release. */
const struct crash *crash_signal_take(void);
void crash_signal_release(void);

/* Whether the calling thread has crashed, and has not jumped out of the host's handler. */
bool crash_signal_is_being_handled(void);

/* The host has lived on after the last one. */
void crash_signal_forget(void);

/* Before an exit, which must not overtake a crash that we have held up. */
void crash_signal_await_course(void);

/* In the child. */
void crash_signal_after_fork(void);
