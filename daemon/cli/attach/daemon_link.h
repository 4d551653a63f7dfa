/* Presents an attached process to the daemon as a host, so that the daemon needs no privileges.
 * Callers: `attach`. */
#pragma once

#include "cli/attach/attached_process.h"

/* Its socket joins the epoll set `poller`, with the process as its data. Gives -EAGAIN if the
 * daemon is busy, and another negative errno if there is none. */
int daemon_link_open(struct attached_process *process, int poller);

/* Answers the questions that have come. */
void daemon_link_serve(struct attached_process *process);

/* The daemon keeps nothing of it, unless it is presented again. */
void daemon_link_leave(struct attached_process *process);

void daemon_link_close(struct attached_process *process);
