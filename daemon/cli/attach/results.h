/* Keeps what attached processes leave, in bounded room: their last snapshots, and the files that
 * have their names. Callers: `attach`. */
#pragma once

#include "cli/attach/attached_process.h"

/* While it lives, since a container takes its files along. With `is_thorough` it also looks for a
 * perf map. */
void results_keep_modules(struct attached_process *process, bool is_thorough);

/* Past the first few, those that `may_fold` become one for each name. */
int results_add(struct attached_process *process, enum detail detail, bool may_fold);

/* Makes one snapshot of it all, with names, and frees the rest. */
int results_finish(struct blob **snapshot, bool wants_lines);
