/* Finds running processes by pid, by name and by parent. Callers: `attach`. */
#pragma once

#include "core/format/process_info.h"
#include "util/array.h"
#include "util/failure.h"

#include <sys/types.h>

struct running_process {
    pid_t pid, parent;
    bool is_kernel_thread;
    char short_name[16];
};

struct process_list {
    ARRAY(struct running_process) found;
};

/* All that run, but for the caller. Free `found.at`. */
struct process_list find_all_processes(void);

/* Changes the name to that of the process's program, unless RINGPROF_NAME gives one. False if it
 * stays as it is. */
bool find_name(pid_t pid, char name[LABEL_BYTES]);

/* Those that the target means, and the name that they go by. Free `found.at` whatever this gives.
 */
bool find_target(const char *target, struct process_list *list, char name[LABEL_BYTES],
                 struct failure *failure);
