/* Adds weighted calls and stalls to their paths. Callers: the drain.
 *
 * While a name is shed, its calls fall into two classes, so that none is counted twice or missed.
 * A *stall* ends two kernel ticks or more after the last reading of the clock before it began. The
 * probes notice every tick, so each stall is seen, and stands for itself alone. Of the other calls
 * a random few are timed, and each stands for as many as its chance was small.
 *
 * An untimed call began up to a tick after that reading, so one tick alone proves nothing. But
 * where the thread has been reading the clock far more often, one is enough. That keeps the
 * commonest preemption, of one tick, from being multiplied by a weight.
 *
 * The ticks that fall inside the other untimed calls give a second estimate of their time. It is
 * the better one where a few calls take most of the time, as when threads are preempted. A tick
 * often causes the stall that it falls in, so a stall's ticks count too, less its duration. */
#pragma once

#include "core/shm/thread_slot.h"

struct estimated_call {
    uint64_t duration_ns;
    uint32_t weight;        /* at least 1 */
    bool is_counted;        /* it is in a counter already */
    bool is_rough;          /* its duration is known to within a tick */
    bool is_ticked;         /* the probes of the calls that it stands for notice ticks */
    int64_t spare_ticks_ns; /* of an untimed stall */
};

/* For a weighted or untimed call that ends at `ns`. */
bool estimate_has_stalled(const struct segment *segment, const struct frame *frame, uint64_t ns);

/* At each tick and each weighted call: how long after the reading before it the thread has read the
 * clock. */
void estimate_note_reading(const struct segment *segment, struct slot *slot, uint64_t gap_ns);

/* FRAME_DENSE or 0, for a call that begins now. */
uint16_t estimate_density(const struct segment *segment, const struct slot *slot);

/* The time of the ticks inside an untimed stall, less its duration. */
int64_t estimate_spare_ticks_ns(const struct segment *segment, const struct slot *slot,
                                const struct frame *frame, uint64_t duration_ns);

/* Commits the journal, with whatever the caller has noted in it. */
void estimate_add(struct segment *segment, struct node *node, struct estimated_call call);

/* The same, for an untimed call that has ended and was no stall. */
void estimate_add_ticks(struct segment *segment, const struct slot *slot, const struct frame *frame,
                        uint64_t rough_ns);
