/* The state folder, and the snapshot files in it. Callers: any thread. */
#pragma once

#include "util/array.h"
#include "util/blob.h"

/* Past either, the user with the most loses the oldest file of their program with the most. */
#define SNAPSHOT_DIR_MAX_FILES 1000
#define SNAPSHOT_DIR_MAX_BYTES (1024 * (uint64_t)MIB)

/* Makes the folder. NULL for the default. Failures are logged. */
bool snapshot_dir_open(const char *folder);
const char *snapshot_dir_path(void);

/* Why a file could not be written there now, as far as that shows without trying; or 0. It blocks.
 */
int snapshot_dir_check(void);

struct stored_snapshot {
    char name[LABEL_BYTES + 64];
    size_t program_length; /* of the start of the name */
    uint64_t bytes;
    uint64_t uid, state, taken_unix_ns; /* all 0 if the file is damaged at its start */
    uint32_t newer;                     /* files of the same user, program and state */
};
typedef ARRAY(struct stored_snapshot) stored_snapshots;

/* By user, program, state and age, oldest first. It blocks. */
stored_snapshots snapshot_dir_list(void);

/* Gives a descriptor, or -1. */
int snapshot_dir_open_file(const struct stored_snapshot *file);

/* Writes NAME-PID-TIME.ringprof, and gives its path whether or not that worked. It blocks, and is
 * for any thread. */
int snapshot_dir_put(const struct blob *snapshot, const struct process_info *info,
                     char path[PATH_BYTES]);
