/* Takes a point of the history of every host at each step, and of each one that ends. Callers:
 * the loop. */
#pragma once

#include "ingest/ingest.h"
#include "server/history/store.h"
#include "util/list.h"

#define RECORDER_STEP_MS 10000
#define RECORDER_CAP_BYTES (1024 * (uint64_t)MIB)

/* With a cap of 0, or if the folder cannot be had, there is no history. Failures are logged.
 * `hear_greetings` takes in every one that has been sent. */
void recorder_start(const char *state_folder, const char *runtime_folder, uint64_t step_ms,
                    uint64_t cap_bytes, void (*hear_greetings)(void));

/* NULL if there is no history. */
struct history *recorder_history(void);

uint64_t recorder_step_ms(void);

/* From the first call until it has ended or the second is made, the next daemon would count that
 * process as missing. */
void recorder_note_running(const struct identity *identity);
void recorder_note_gone(const struct identity *identity);

/* Keeps the snapshot until it has been written. With `may_sum`, no reply has had the process as a
 * live one, so it needs no series of its own. */
void recorder_add_last(struct blob *snapshot, const struct process_info *info, bool may_sum);

/* For the processes that those process info count as missing. */
void recorder_add_lost(const struct process_info *info);

/* Counts as missing those that outlived an earlier daemon or have noted their arrival, but have
 * ended without reaching this one. It may call `hear_greetings`. */
void recorder_count_awaited(void);

/* Set the first two. */
struct recorder_mark {
    void (*reached)(void *context);
    void *context;
    struct list_link link;
    uint64_t entries;
};

/* Calls back once all that has been taken so far is written, which may be at once. */
void recorder_catch_up(struct recorder_mark *mark);

/* What has been taken is still written. Free once the loop has ended. */
void recorder_stop(void);
void recorder_free(void);
