/* A file that lists the processes whose last numbers are not on the disk yet, so that the next
 * daemon can count as missing what this one takes with it. Callers: the loop, but for
 * ledger_expect_sum.
 *
 * A process has an entry from its arrival until its last point has been written. Each change is
 * one small write over bytes that the file has already, which a kill cannot tear and few file
 * systems refuse when they are full. While one does, the ledger is in a spare file elsewhere.
 * Before the history is written, the entry says how to tell that it was: so a kill between the two
 * counts nothing twice.
 *
 * The loop makes these writes itself, or a reply could show a process that has no entry yet. They
 * are not synced, so they wait for no disk. */
#pragma once

#include "server/history/store.h"

#define LEDGER_FILE "ledger"

enum ledger_state {
    LEDGER_FREE,
    LEDGER_RUNNING,
    LEDGER_AWAITED, /* it was running under an earlier daemon, and has not attached again */
    LEDGER_ENDED,
    LEDGER_HELD,     /* the history has it, but only in memory */
    LEDGER_EXPECTED, /* it has noted its arrival, and no daemon has heard its greeting */
};

/* Times are on the wall clock, but for `sum_ms`. */
struct ledger_entry {
    uint64_t state;
    uint64_t uid, pid, instance; /* the last two are 0 for a count of several */
    uint64_t processes;
    uint64_t since_ms, ended_ms;
    uint64_t sum_ms; /* if set, its name's sum has it from that point on */
    char name[LABEL_BYTES];
};
_Static_assert(sizeof(struct ledger_entry) == 128, "the entry is a format");

/* Reads what an earlier daemon left, and gives the history its outages. Entries that are not in the
 * history stay, as awaited, expected or ended. Gives when that daemon was last known to run. It
 * blocks. */
uint64_t ledger_open(struct history *history, const char *spare_folder, uint64_t now_ms,
                     uint64_t step_ms);

/* Notes that this daemon has stopped in good order. */
void ledger_close(uint64_t now_ms);

/* Notes that this daemon still runs, and leaves the spare file if it can. */
void ledger_keep_alive(uint64_t now_ms);

/* For indexes from 0 on; NULL past the last. Good until the next change. */
const struct ledger_entry *ledger_at(uint32_t index);

/* These do nothing unless the ledger is open. The second is for one that leaves nothing to keep. */
void ledger_add_running(const struct process_info *info);
void ledger_remove_running(const struct process_info *info);

/* For an arrival. The first does nothing if the process has an entry, or its user too many that
 * are expected. The second removes only such an entry. */
void ledger_expect(const struct process_info *info);
void ledger_withdraw(const struct process_info *info);

bool ledger_expects_any(void);

/* Gives the index for the calls below, or NONE if there is no room. `index` is NONE unless the
 * entry is known. */
uint32_t ledger_end(const struct process_info *info, uint32_t index);

/* For any thread. 0 takes it back. */
void ledger_expect_sum(uint32_t index, uint64_t sum_ms);

/* The history has it now. The index is no longer the caller's. */
void ledger_settle(uint32_t index, bool is_on_disk);

/* Once the history holds nothing in memory. */
void ledger_settle_held(void);
