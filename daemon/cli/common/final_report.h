/* What `run` and `attach` print and keep when they end. Callers: those two. */
#pragma once

#include "cli/common/arguments.h"

/* Before they begin, or a long run could be lost to a slip of the keyboard. */
bool final_report_check_output(const char *output, struct failure *failure);

/* Writes the file of -o, if there is one. `-` is standard output. */
bool final_report_keep(const char *output, const struct screen *screen, struct blob *snapshot,
                       struct failure *failure);

/* The same, and prints the scopes and the samples unless the snapshot has taken their place. A
 * failure to print is left in the sink. */
bool final_report_put(const struct invocation *invocation, const struct screen *screen,
                      struct blob *snapshot, bool was_sampled, struct failure *failure);
