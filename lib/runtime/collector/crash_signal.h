/* The handler of the signals of a crash. It has the collector note the thread's stack, and then
 * lets the signal take the course that it would have taken. Callers: the collector, and the life
 * cycle. */
#pragma once

#include "core/unwind/registers.h"

/* Puts the handler in front of the host's, or takes it away. Call it again now and then. */
void crash_signal_arm(bool is_wanted);

struct crash {
    uint32_t signal, tid;
    uint64_t address, ns;
    struct registers registers;
    bool is_fatal;     /* the host has no handler, which might survive it */
    bool is_unblocked; /* in that handler, so that a jump out of it leaves no sign */
};

enum crash_phase {
    CRASH_NONE,
    CRASH_CLAIMED,  /* a thread is writing it down */
    CRASH_TOLD,     /* and then waits for the collector to make it CRASH_NOTED */
    CRASH_NOTED,    /* it is taking its course */
    CRASH_SURVIVED, /* the thread waits for the collector to make it CRASH_NONE */
};

/* `crash` gets the last one. */
enum crash_phase crash_signal_phase(const struct crash **crash);

/* Lets the threads go on that wait. False if the phase has changed meanwhile. */
bool crash_signal_advance(enum crash_phase from, enum crash_phase to);

/* Whether the calling thread has crashed, and has not jumped out of the host's handler. */
bool crash_signal_is_being_handled(void);

/* Before an exit, which must not overtake a crash that we have held up. */
void crash_signal_await_course(void);

/* In the child. */
void crash_signal_after_fork(void);
