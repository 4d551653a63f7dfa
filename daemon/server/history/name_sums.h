/* Series of the history that sum many ended processes of one user and name, and have no pid.
 * These block. Callers: workers. */
#pragma once

#include "server/history/store.h"

/* A series takes points in the order of time only, so each name has two. */
enum sum_kind {
    SUM_OF_BRIEF,   /* those that ended in a crowd, before they had a series of their own */
    SUM_OF_EVICTED, /* those whose series had to go */
};

struct addition {
    uint64_t uid;
    char name[LABEL_BYTES];
    ARRAY(struct blob *) snapshots; /* one process each */
    uint64_t lost;                  /* further ones, without numbers */
    uint64_t unix_ms, ahead_ns;     /* as for history_append; they had all ended by then */
    uint64_t lost_since_ms;         /* when the first of the lost started, or 0 */
    ARRAY(uint32_t) ledger_entries; /* of all of them */
    /* Tells each of those the time of the point, before it is written; and 0 if that fails. */
    void (*expect_sum)(uint32_t ledger_entry, uint64_t sum_ms);
};

/* The caller holds the lock for these two. Adding may move every series. */
int name_sums_add(struct history *history, enum sum_kind kind, const struct addition *addition);
uint64_t name_sums_last_ms(const struct history *history, uint64_t uid, const char *name,
                           enum sum_kind kind); /* or 0 */

bool name_sums_include(const struct series *series);

/* Gives each a series if they are few, and otherwise adds them to their sum. `unwritten` gets
 * how many that sum lacks after an error. */
int name_sums_record(struct history *history, const struct addition *ended, uint64_t *unwritten);
