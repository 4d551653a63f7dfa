/* A thread inherits the scheduling of the one that starts it. With a real-time priority, the
 * collector would hold up the host for as long as it has work. */
#ifndef RUNTIME_PRIORITY_H
#define RUNTIME_PRIORITY_H

#include "core/base.h"

/* Makes the collector, which calls it, an ordinary thread. */
void priority_give_up(void);

/* A real-time caller gives its priority to a thread that it waits for, and that is about to end. */
void priority_lend(uint32_t tid);

#endif
