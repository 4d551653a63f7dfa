/* Records that say more about a thread's calls: a tag, and the span that they are for. Everything
 * here is safe in signal handlers and keeps errno. */
#pragma once

#include "runtime/session.h"

/* Marks the id of a span that is shed. A ring hears of it only along with some other record. */
#define MARKS_SHED_SPAN (UINT64_C(1) << 62)

/* Has the calling thread work for that span, or for none, and gives the one before. */
uint64_t marks_set_behalf(uint64_t span);

/* Tells the collector of that, if it has not heard yet. It needs the writer's guard, and room for
 * one record. */
void marks_pay(struct writer *writer);
