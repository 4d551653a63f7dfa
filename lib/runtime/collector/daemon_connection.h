/* The host's connection to the daemon. Nothing here waits. Callers: the collector. */
#pragma once

#include "runtime/collector/dump.h"
#include "runtime/process/private_fd.h"

/* Once, at load. */
void daemon_connection_prepare(void);

/* Tries once to reach a daemon, unless one has the segment. */
void daemon_connection_attach(const struct process_info *info, struct private_fd *segment_file);

/* False if no question is waiting. `fd` gets the file that came with it, or -1. */
bool daemon_connection_receive(struct protocol_message *untrusted_question, int *fd);

/* Closes `fd`, if it is not negative. */
void daemon_connection_answer(const struct protocol_message *question, int64_t value, int fd);

void daemon_connection_say_goodbye(struct dump last, bool only_stopping);

/* In the child of a fork. */
void daemon_connection_forget(void);
