/* Holds the segments of a command's processes, for those that end without writing a snapshot: by
 * `_exit`, or by a signal. Each hands its own over as it starts. Callers: `run`. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* Makes the socket in that folder. Each process that comes to it raises SIGCHLD. */
bool segments_listen(const char *folder);

/* Takes those that have come. True if so many have that the ended ones should be collected. */
bool segments_receive(void);

/* Also finds the command's through /proc, since it may have cleared its environment. */
void segments_find(pid_t command);

/* For a process whose own snapshot has been read. */
void segments_forget(uint64_t instance);

/* For one whose snapshot is there, but will be read later. It undoes segments_note_ended. */
void segments_keep_back(uint64_t instance);

/* Notes which have ended, but for the command. Their files are whole by then, and must be collected
 * before the next call, which moves the rest of them into the results. Gives the first error. */
void segments_note_ended(pid_t command);
int segments_collect_ended(void);

/* The same for all, after the command's end. Those that run on are read as they are. */
int segments_collect_all(pid_t command, int wait_status);

void segments_close(void);
