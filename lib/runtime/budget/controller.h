/* Measures what profiling costs, and sheds names while it is too much. Callers: the collector. */
#pragma once

#include "core/shm/thread_slot.h"

/* Times every name again. False if memory is out. */
bool budget_start(struct segment *segment);

/* Takes in the calls that a thread has made since it was last looked at. */
void budget_note_thread(struct segment *segment, struct slot *slot);

/* Leaves out of the cost what the collector spends on answers and dumps. */
void budget_excuse(uint64_t cpu_ns);

/* Call after each drain. Gives the time by which it must be called again, or UINT64_MAX. */
uint64_t budget_review(struct segment *segment, uint64_t now_ns);
