/* Appends to the user's file of arrivals. Nothing here waits, or makes a file. Callers: the
 * connection to the daemon. */
#pragma once

#include "core/format/process_info.h"

/* False if that folder has no such file to trust, or if it is full. */
bool arrival_file_append(const char *folder, const struct process_info *info, bool is_withdrawn);
