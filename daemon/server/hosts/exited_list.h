/* Processes that have ended, in bounded memory. Each user's latest are kept whole; older ones fold
 * into one sum for each name, so that a name's totals never fall. */
#pragma once

#include "server/hosts/ingest.h"
#include "util/list.h"

#define ENDED_WHOLE_PER_USER 64
#define ENDED_WHOLE_BYTES_PER_USER (32 * (uint64_t)MIB)
#define ENDED_SUMS_PER_USER 256
/* Past either, the user who holds the most loses their oldest. Those count as missing,
 * under this name. */
#define ENDED_FORGOTTEN "(forgotten)"
#define ENDED_MAX_ENTRIES 8192
#define ENDED_MAX_BYTES (256 * (uint64_t)MIB)

struct ended {
    struct list_link link; /* oldest first */
    struct stamp stamp;    /* a sum has only the uid and the name */
    struct blob *snapshot, *facts;
    uint64_t processes;
    bool is_sum;
    bool is_restored; /* an earlier daemon saw it die */
    bool may_return;  /* the process runs on, and would bring these numbers back with it */
    bool is_being_folded;
};

extern struct list ended_list;

/* These two keep both blobs. The second snapshot holds `facts` alone. */
void ended_add(const struct stamp *stamp, const struct facts *facts, struct blob *snapshot,
               struct blob *only_facts, bool may_return);
void ended_restore(const struct facts *facts, struct blob *snapshot, struct blob *only_facts);

/* For a host that has attached again: forgets what it left, and gives the stamp the time when it
 * first attached. False if what it left is newer than this greeting. */
bool ended_take_back(struct stamp *stamp);

/* Once the loop has ended. */
void ended_free(void);
