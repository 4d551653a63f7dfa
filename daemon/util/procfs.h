/* Reads /proc about another process. Callers: `doctor` and `run`. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* The first bytes of /proc/PID/FILE, as a string. False with errno set if it cannot be read. */
bool procfs_text(pid_t pid, const char *file, char *text, size_t bytes);

/* Whether any line of /proc/PID/FILE holds the text; or a negative errno. */
int procfs_holds(pid_t pid, const char *file, const char *text);

/* The number in that column after the key in /proc/PID/status, such as "Uid:" and 1; or -1. */
long procfs_status(pid_t pid, const char *key, int column);

/* The variable as it was when the process started; false if it was not set. */
bool procfs_variable(pid_t pid, const char *name, char value[PATH_BYTES]);

/* The id of one of its threads that has this name, or 0. */
uint32_t procfs_find_thread(pid_t pid, const char *name);

/* One of its children, or 0. */
pid_t procfs_find_child(pid_t parent);

/* The path by which we reach what the process calls `path`. */
void procfs_path(pid_t pid, const char *path, char ours[2 * PATH_BYTES]);
