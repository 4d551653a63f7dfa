/* Keeps the collector from holding up a host whose real-time priority it has inherited. Callers:
 * the collector, and threads that wait for it. */
#pragma once

#include "core/util/base.h"

/* Makes the collector, which calls it, an ordinary thread. */
void priority_give_up(void);

/* If it did give one up: a real-time caller lends its own to the collector, which it is waiting
 * for. After `true`, take it back unless that thread ends. */
bool priority_lend(uint32_t tid);
void priority_take_back(uint32_t tid);
