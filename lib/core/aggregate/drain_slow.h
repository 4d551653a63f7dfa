/* Applies every record that the hot loop does not, and closes frames that get no exit. Callers:
 * the drain and the collector. */
#pragma once

#include "core/shm/thread_slot.h"

/* Applies the record at the tail, or prepares the stack so that the drain's loop can. It returns
 * having moved the tail, popped a frame or made the loop's next try succeed. */
void drain_slow(struct segment *segment, struct slot *slot, struct record record, uint64_t ns);

/* Closes the call whose exit found no room, if it is open, without moving the tail. */
void frames_drop(struct segment *segment, struct slot *slot, uint64_t dropped_exit);

/* Gives back the frames of a deep stack. */
void frames_free(struct segment *segment, uint64_t frames);

/* Closes the innermost calls whose functions can no longer say that they have ended. */
void frames_end_unpatched(struct segment *segment, struct slot *slot);

/* These close every open call as untimed: as a mistake and as of the thread's last record, or as
 * of `ns`. */
void frames_abandon(struct segment *segment, struct slot *slot);
void frames_close(struct segment *segment, struct slot *slot, uint64_t ns);
