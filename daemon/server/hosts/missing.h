/* Hosts whose numbers the daemon lacks, so that a reply can say how many. Callers: the loop. */
#pragma once

#include "ingest/ingest.h"
#include "util/array.h"

/* Those that are being turned away, and come back every second. */
typedef ARRAY(struct missing_host {
    struct identity identity;
    uint64_t seen_ms;
}) missing_list;
extern missing_list missing_hosts;

void missing_turn_away(const struct identity *identity);
void missing_admit(const struct identity *identity);

/* For that many that have ended. */
void missing_add_ended(const struct identity *identity, uint64_t count);

/* Says that it is there, and nothing else. NULL if memory is out. */
struct blob *missing_snapshot(const struct identity *identity, struct process_info *info);

void missing_stop(void);
