/* A thread's stack of open calls that it is not timing, because their name is shed or the ring
 * was full. They are counted on entry, and most leave no record. Callers: probes.
 *
 * But before any record that tells the time, all of them are recorded, and move from this stack to
 * the collector's. That happens when a call inside them is timed, so that it gets the right path;
 * and at the first probe after each kernel tick or sample, so that no stall is missed and samples
 * find their scopes. While the stack holds a call, the writer's limit is 0.
 *
 * While the queue is full, a tick only has its time noted. The calls are then recorded at the
 * second tick that they span, which every stall does, in chunks that are kept for that.
 *
 * Inline code does the usual push and pop. Past the first words it reads other parts of the slot,
 * finds no match, and leaves the pop to us. All of this needs a usable writer and its guard. */
#pragma once

#include "runtime/process/session.h"

/* Records the untimed calls, and leaves room for that many more records. False if there is none. */
bool untimed_record(struct writer *writer, uint32_t more_records);

/* First in every enter and exit: records the untimed calls and the time, if a tick has come. */
void untimed_notice_tick(struct writer *writer);

/* Counts the call, and pushes it. False if there is no room for it. */
bool untimed_push(struct writer *writer, uint64_t word);

/* Takes the call off the stack, with those that were left open inside it. False if it is not on the
 * stack, but in the ring. */
bool untimed_pop(struct writer *writer, uint64_t word);

/* Labels the innermost one. False if there is none, or no room for its tag. */
bool untimed_tag(struct writer *writer, const uint64_t text[TAG_BYTES / 8], uint8_t size);
