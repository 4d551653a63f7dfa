/* What `run` and `attach` print and keep when they end. Callers: those two. */
#pragma once

#include "cli/common/arguments.h"

/* Before they begin, or a long run could be lost to a slip of the keyboard. */
bool final_report_check_output(const char *output, struct failure *failure);

/* Prints the scopes and the samples, and writes the file of -o. */
bool final_report_put(const struct invocation *invocation, const struct screen *screen,
                      const struct blob *snapshot, bool was_sampled, struct failure *failure);
