/* Keeps what attached processes leave, in bounded room: their last snapshots, and the files that
 * have their names. Callers: `attach` and `run`. */
#pragma once

#include "cli/attach/attached_process.h"

/* While it lives, since a container takes its files along. With `is_thorough` it also looks for a
 * perf map. */
void results_keep_modules(struct attached_process *process, bool is_thorough);

/* But for the last few, those that `may_fold` become one for each name. */
int results_add_snapshot(struct blob *snapshot, bool may_fold);
int results_add(struct attached_process *process, enum detail detail, bool may_fold);

/* Given the kernel's count for all processes, adds one that stands for those that left nothing. */
int results_add_missing(uint64_t all_cpu_ns);

/* Makes one snapshot of it all, with names, and frees the rest. -ENODATA if there is none. */
int results_finish(struct blob **snapshot, bool wants_lines);
