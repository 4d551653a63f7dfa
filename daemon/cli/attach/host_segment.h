/* Gets at the segment of a process that has the library, through /proc. Callers: `attach` and
 * `run`. */
#pragma once

#include "core/format/process_info.h"

#include <sys/types.h>

/* A descriptor to read it by, or -1. */
int host_segment_open(pid_t pid);

/* Its numbers are untrusted. False if it has none of our version. */
bool host_segment_info(pid_t pid, struct process_info *info);
bool host_segment_read_info(int fd, struct process_info *info);
