/* The patterns of `ringprof enable` and `disable`. A later one overrides an earlier, and the
 * child of a fork keeps them. Callers: the collector. */
#pragma once

#include "core/format/process_info.h"

/* Gives how many names match, or -ENOSPC. A pattern that matches none changes nothing. */
int64_t name_filter_add(const char *pattern, bool disables, struct process_info *info);

/* Applies the rules to the names that have come since the last call. */
void name_filter_catch_up(struct process_info *info);
