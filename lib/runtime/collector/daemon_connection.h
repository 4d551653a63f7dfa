/* The host's connection to the daemon. Collector only, and nothing here waits. */
#pragma once

#include "runtime/collector/dump.h"
#include "runtime/process/private_fd.h"

/* Once, at load. */
void uplink_prepare(void);

/* Tries once to reach a daemon, unless one has the segment. */
void uplink_attach(const struct facts *facts, struct descriptor *segment_file);

/* False if no question is waiting. `fd` gets the file that came with it, or -1. */
bool uplink_receive(struct link_message *untrusted_question, int *fd);

/* Closes `fd`, if it is not negative. */
void uplink_answer(const struct link_message *question, int64_t value, int fd);

void uplink_say_goodbye(struct dump last, bool only_stopping);

/* In the child of a fork. */
void uplink_forget(void);
