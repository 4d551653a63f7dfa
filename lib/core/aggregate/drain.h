/* Applies a ring's records to its thread's call tree. Callers: the collector, or the daemon on a
 * copy when the collector cannot. */
#pragma once

#include "core/shm/thread_slot.h"

/* A drain under way. */
struct drain {
    struct segment *segment;
    struct slot *slot;
    uint32_t head;
    struct clock_window window;
    uint64_t events_before;
};

/* To apply the records below `head`, which was read after `before` and before `after`. */
struct drain drain_begin(struct segment *segment, struct slot *slot, uint32_t head,
                         struct clock_pair after);
void drain_finish(struct drain *drain, struct clock_pair before);

/* In between: applies only those made up to that time. */
void drain_to(struct drain *drain, uint64_t ns);

/* The time of the last record that it will apply, or 0 if there is none. */
uint64_t drain_last_ns(const struct drain *drain);

/* The first two at once. */
void drain_slot(struct segment *segment, struct slot *slot, uint32_t head, struct clock_pair before,
                struct clock_pair after);

/* Once every ring has been drained up to `until_ns`: counts the spans that have ended, and
 * completes the new slow calls. */
void drain_end_pass(struct segment *segment, uint64_t until_ns);

/* On a copy, before draining: undoes the call that the collector was stopped in. */
void drain_recover(struct segment *segment, struct slot *slot);
