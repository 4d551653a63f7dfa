/* Hosts whose numbers the daemon lacks. They still count as processes, so that a reply can say how
 * many it is missing. */
#pragma once

#include "server/hosts/ingest.h"
#include "util/array.h"

/* Those that are being turned away, and come back every second. */
typedef ARRAY(struct absentee {
    struct stamp stamp;
    uint64_t seen_ms;
}) absentees;
extern absentees absent_hosts;

void absent_turn_away(const struct stamp *stamp);
void absent_admit(const struct stamp *stamp);

/* For that many that have ended. */
void absent_lose(const struct stamp *stamp, uint64_t count);

/* Says that it is there, and nothing else. NULL if memory is out. */
struct blob *absent_snapshot(const struct stamp *stamp, struct facts *facts);

void absent_stop(void);
