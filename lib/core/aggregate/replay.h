/* Copies a segment and finishes its drain, when the host is dead, stopped or starved. Callers:
 * the daemon and `ringprof run`. */
#pragma once

#include "core/shm/segment.h"

/* Reads `length` bytes at `offset` of the live segment. False if they are not all there. */
typedef bool (*replay_reader)(void *context, void *to, uint32_t offset, uint32_t length);

struct replay {
    struct segment segment;
    struct clock_pair now; /* on the host's clocks */
    bool consistent;       /* the collector did not run while we copied */
};

/* Copies the segment and drains its rings. -EPROTO if it is no segment, -EPROTONOSUPPORT if it is
 * of a later version. `clock_shift_ns` is how far the host's monotonic clock is ahead of ours, in
 * another time namespace. */
int replay_open(struct replay *replay, replay_reader read, void *context, int64_t clock_shift_ns);
void replay_close(struct replay *replay);
