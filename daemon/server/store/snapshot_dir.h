/* The snapshots in the state folder. */
#pragma once

#include "util/array.h"
#include "util/blob.h"

/* Past either, the user with the most loses the oldest file of their program with the most. */
#define SHELF_MAX_FILES 1000
#define SHELF_MAX_BYTES (1024 * (uint64_t)MIB)

/* Makes the folder. NULL for the default. Failures are logged. */
bool shelf_open(const char *folder);
const char *shelf_folder(void);

struct shelved {
    char name[LABEL_BYTES + 64];
    size_t program_length; /* of the start of the name */
    uint64_t bytes;
    uint64_t uid, state, taken_unix_ns; /* all 0 if the file is damaged at its start */
    uint32_t newer;                     /* files of the same user, program and state */
};
typedef ARRAY(struct shelved) shelved_files;

/* By user, program, state and age, oldest first. It blocks. */
shelved_files shelf_list(void);

/* Gives a descriptor, or -1. */
int shelf_open_file(const struct shelved *file);

/* Writes NAME-PID-TIME.ringprof, and gives its path whether or not that worked. It blocks, and is
 * for any thread. */
int shelf_put(const struct blob *snapshot, const struct facts *facts, char path[PATH_BYTES]);
