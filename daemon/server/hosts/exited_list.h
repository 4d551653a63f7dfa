/* Ended processes, in bounded memory. Each user's latest are kept whole; older ones fold into one
 * sum for each name, so that a name's totals never fall. Callers: the loop. */
#pragma once

#include "ingest/ingest.h"
#include "util/list.h"

#define EXITED_WHOLE_PER_USER 64
#define EXITED_WHOLE_BYTES_PER_USER (32 * (uint64_t)MIB)
#define EXITED_SUMS_PER_USER 256
/* Past either, the user who holds the most loses their oldest. Those count as missing,
 * under this name. */
#define EXITED_FORGOTTEN "(forgotten)"
#define EXITED_MAX_ENTRIES 8192
#define EXITED_MAX_BYTES (256 * (uint64_t)MIB)

struct exited {
    struct list_link link;    /* oldest first */
    struct identity identity; /* a sum has only the uid and the name */
    struct blob *snapshot, *info;
    uint64_t processes;
    bool is_sum;
    bool has_crashed; /* and has said where, which `info` lacks */
    bool is_restored; /* an earlier daemon saw it die */
    bool may_return;  /* the process runs on, and would bring these numbers back with it */
    bool is_being_folded;
    bool lacks_file; /* it died, and its snapshot could not be written */
};

extern struct list exited_list;

/* These two keep both blobs. The second snapshot holds `info` alone. */
void exited_add(const struct identity *identity, const struct process_info *info,
                struct blob *snapshot, struct blob *only_info, bool may_return);
void exited_restore(const struct process_info *info, struct blob *snapshot, struct blob *only_info);

/* It keeps the old one if memory is out. */
void exited_replace_info(struct exited *entry, const struct process_info *info);

/* For a host that has attached again: forgets what it left, and gives the identity the time when it
 * first attached. False if what it left is newer than this greeting. */
bool exited_take_back(struct identity *identity);

/* Once the loop has ended. */
void exited_free(void);

/* Once, at the start. It blocks. Of each program the latest come first, as far as there is room. */
void restore_crashes(void);

/* For those that lack their files. The first goes on until all are written. The second blocks, and
 * is for when the loop has ended. */
void retry_crashes_soon(void);
void retry_crashes_now(void);
