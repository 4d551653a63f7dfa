/* Opens the very file that a process has mapped, which may have been replaced since, or lie in
 * another mount namespace. Callers: address_space.c. */
#pragma once

#include "core/sampler/code_map.h"

/* These give a descriptor, or -1. */
int mapped_file_open(pid_t pid, const struct mapped_file *file);

/* The list of a JIT's functions, which it writes under the pid that it knows itself by. */
int mapped_file_open_perf_map(pid_t pid, pid_t inner_pid);

/* As it was before it was deleted. Gives the length. */
size_t mapped_file_path(const struct mapped_file *file, char *path, size_t room);
